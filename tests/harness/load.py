"""Clients that remember exactly what the gateway told them, to hold it against the store."""

import asyncio
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import aiohttp

from gateway.store.protocol import Store


class Audit(NamedTuple):
    replies: int
    feedback: int
    lost: int
    doubled: int


class Load:
    """Plain and streamed requests to any of `urls`, a quarter of them rated at any of them."""

    def __init__(self, urls: Sequence[str], clients: int = 4, pause: float = 0.0) -> None:
        self.received: list[str] = []
        self.rated: list[str] = []
        self.failed = 0
        self.unrated = 0
        """Feedback that wasn't acknowledged."""
        self._urls, self._clients, self._pause = urls, clients, pause
        self._rng, self._numbers = random.Random(0), itertools.count()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def wait_for(self, replies: int, patience: float = 120) -> None:
        target, deadline = len(self.received) + replies, time.monotonic() + patience
        while len(self.received) < target:
            assert time.monotonic() < deadline, "the gateway has stopped answering"
            time.sleep(0.02)

    def audit(self, store: Store) -> Audit:
        """A reply must be a row of the log. Feedback must be a row, and have become an outcome."""
        logged = Counter(row["id"] for row in store.query("SELECT id FROM request_log"))
        rated = Counter(row["comment"] for row in store.query("SELECT comment FROM feedback"))
        scored = {row["id"] for row in store.query("SELECT id FROM triplets")}
        lost = sum(id not in logged for id in self.received)
        lost += sum(id not in rated or id not in scored for id in self.rated)
        doubled = sum(count - 1 for count in (*logged.values(), *rated.values()))
        return Audit(len(self.received), len(self.rated), lost, doubled)

    async def _run(self) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60)) as session:
            await asyncio.gather(*(self._client(session) for _ in range(self._clients)))

    async def _client(self, session: aiohttp.ClientSession) -> None:
        while not self._stop.is_set():
            if (id := await self._ask(session)) is None:
                self.failed += 1
                await asyncio.sleep(0.02)
                continue
            self.received.append(id)
            if self._rng.random() < 0.25:
                await self._rate(session, id)
            await asyncio.sleep(self._pause)

    async def _ask(self, session: aiohttp.ClientSession) -> str | None:
        """The request's id, if the reply was received. A stream is, the moment `[DONE]` arrives."""
        stream = self._rng.random() < 0.5
        messages = [
            {"role": "system", "content": "You are a helpful assistant."},
            {"role": "user", "content": f"Question {next(self._numbers)}"},
        ]
        body = {"model": "subject", "messages": messages, "stream": stream}
        try:
            async with session.post(self._url("chat/completions"), json=body) as response:
                if response.status != 200:
                    return None
                if not stream:
                    await response.read()
                elif not (await response.content.readuntil(b"[DONE]")).endswith(b"[DONE]"):
                    return None
                return response.headers["x-causeway-request-id"]
        except (aiohttp.ClientError, TimeoutError):
            return None

    async def _rate(self, session: aiohttp.ClientSession, id: str) -> None:
        body = {"id": id, "score": 1, "comment": id}
        try:
            async with session.post(self._url("feedback"), json=body) as response:
                acknowledged = response.ok
        except (aiohttp.ClientError, TimeoutError):
            acknowledged = False
        if acknowledged:
            self.rated.append(id)
        else:
            self.unrated += 1

    def _url(self, path: str) -> str:
        return f"{self._rng.choice(self._urls)}/v1/{path}"
