"""A thousand slow streams at once. Each chunk carries the time at which the upstream sent it."""

import argparse
import asyncio
import json
import random
import resource
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import numpy as np
import uvloop
from aiohttp import web

from benchmarks.speed import servers, workload

STREAMS, CHUNKS, GAP, RAMP = 1000, 60, 0.25, 2.0


async def drip(request: web.Request) -> web.StreamResponse:
    if not (await request.json()).get("stream"):
        return web.json_response(workload.REPLY)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(CHUNKS):
        chunk = {"id": "c", "choices": [{"index": 0, "delta": {"content": str(time.time())}}]}
        await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
        await asyncio.sleep(GAP)
    await response.write(b"data: [DONE]\n\n")
    return response


async def listen(session: aiohttp.ClientSession, url: str) -> list[float]:
    await asyncio.sleep(random.uniform(0, RAMP))
    body = {"model": "bench", "stream": True, "messages": [{"role": "user", "content": "Go on."}]}
    async with session.post(url, json=body) as response:
        return [
            time.time() - float(json.loads(line[5:])["choices"][0]["delta"]["content"])
            async for line in response.content
            if line.startswith(b"data: {")
        ]


async def report(name: str, url: str) -> None:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        heard = await asyncio.gather(*(listen(session, url) for _ in range(STREAMS)))
    whole = sum(len(delays) == CHUNKS for delays in heard)
    p50, p99, worst = np.percentile(np.concatenate(heard) * 1000, [50, 99, 100])
    print(f"{name}: {whole} whole streams; chunk delay {p50:.1f} / {p99:.1f} / {worst:.0f} ms")


async def measure(folder: Path) -> None:
    app, port = web.Application(), servers.free_port()
    app.router.add_post("/v1/chat/completions", drip)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=STREAMS).start()
    upstream = f"http://127.0.0.1:{port}/v1"
    with ExitStack() as running:
        start = servers.causeway(folder / "gateway", upstream)
        gateway = await asyncio.to_thread(running.enter_context, start)
        await report("direct", f"{upstream}/chat/completions")
        before = gateway.cpu_seconds()
        await report("Causeway", gateway.url)
        each = (gateway.cpu_seconds() - before) / (STREAMS * CHUNKS) * 1e6
        print(f"{each:.0f} µs of CPU a chunk, RSS {gateway.rss_mib():.0f} MiB")
        print(gateway.sql("SELECT ended, count(*) AS rows FROM requests GROUP BY ended"))
    await runner.cleanup()


def streams(args: argparse.Namespace, folder: Path) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    uvloop.run(measure(folder))
