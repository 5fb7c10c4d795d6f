// An ordinary OpenAI application, with Causeway's `baseURL` and three kinds of feedback.
//
//     npm install
//     OPENAI_API_KEY=... node shop.js

import OpenAI from "openai";

const client = new OpenAI({ baseURL: process.env.CAUSEWAY_URL ?? "http://127.0.0.1:4000/v1" });
const model = process.env.MODEL ?? "gpt-6-luna";
const system = "You answer questions for a bicycle shop.";

const conversation = (question) => [
  { role: "system", content: system },
  { role: "user", content: question },
];
const feedback = (body) => client.post("/feedback", { body });

// The right answer is worth the most: it also scores replays of this request under other prompts.
const completion = await client.chat.completions.create({
  model,
  messages: conversation("Inner tubes are $6 each. What do three cost?"),
});
console.log(completion.choices[0].message.content);
await feedback({ id: completion.id, reference: "18" });

// A thumbs-up on a streamed reply.
const streamed = await client.chat.completions
  .stream({ model, messages: conversation("How often should I oil my chain?") })
  .on("content", (delta) => process.stdout.write(delta))
  .finalChatCompletion();
console.log();
await feedback({ id: streamed.id, score: true });

// A score from 0 to 1, on the Responses API.
const response = await client.responses.create({
  model,
  instructions: system,
  input: "Which lock is best?",
});
console.log(response.output_text);
await feedback({ id: response.id, score: 0.8, comment: "Right, but long." });
