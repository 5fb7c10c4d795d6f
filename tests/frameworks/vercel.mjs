// Applications on the Vercel AI SDK. A line of JSON comes in, and the answer goes out as one.
import { createInterface } from "node:readline";
import { createOpenAI } from "@ai-sdk/openai";
import { Output, generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, shape, system] = process.argv.slice(2);
const openai = createOpenAI({ baseURL, apiKey: "sk-client" });
const stock = tool({ inputSchema: z.object({ item: z.string() }), execute: () => "7 left" });
const agent = { system, tools: { stock }, stopWhen: stepCountIs(3) };

const shapes = {
  tools: async (call) => (await generateText({ ...agent, ...call, model: openai("subject") })).text,
  stream: (call) => streamText({ ...agent, ...call, model: openai.chat("subject") }).text,
  object: async (call) => {
    const output = Output.object({ schema: z.object({ answer: z.string() }) });
    const result = await generateText({ system, output, ...call, model: openai("subject") });
    return result.output.answer;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [prompt, headers] = JSON.parse(line);
  console.log(JSON.stringify(await shapes[shape]({ prompt, headers })));
}
