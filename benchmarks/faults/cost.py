"""What it costs to keep a row: appending it to the journal, and reading it into each engine."""

import json
import secrets
import time
from contextlib import closing
from pathlib import Path

from gateway.config import Config
from gateway.proxy.exchange import new_id
from gateway.store import connect
from gateway.store.folder import Folder
from gateway.store.journal.appending import Journal
from gateway.store.records import Request
from tests.harness.records import request

BATCHES, BATCH = 25, 4000


def of_a_row(folder: Path, postgres_url: str) -> dict[str, object]:
    """Microseconds a row, in the batches that 10,000 requests a second would make."""
    return {
        "duckdb": _measure(Config(data=folder / "duckdb")),
        "postgres": _measure(Config(data=folder / "postgres", store=postgres_url)),
    }


def _measure(config: Config) -> dict[str, float]:
    folder, totals = Folder.create(config.data), dict.fromkeys(["append", "cpu", "elapsed"], 0.0)
    with connect.own(config, folder) as (_, ingest), closing(Journal(folder.journal)) as journal:
        for _ in range(BATCHES):
            rows, started = [_row() for _ in range(BATCH)], time.perf_counter()
            for row in rows:
                journal.append(row)
            appended, cpu = time.perf_counter(), time.process_time()
            ingest.catch_up()
            totals["append"] += appended - started
            totals["cpu"] += time.process_time() - cpu
            totals["elapsed"] += time.perf_counter() - appended
    return {name: round(1e6 * total / (BATCHES * BATCH), 1) for name, total in totals.items()}


def _row() -> Request:
    query = f"Where is the parcel with the number {secrets.token_hex(40)}?"
    return request(
        new_id(time.time()),
        query=query,
        baseline="You answer questions for a shop. " * 60,
        body=json.dumps({"model": "m", "messages": [{"role": "user", "content": query}]}).encode(),
        reply=f"It is on its way, under the number {secrets.token_hex(120)}.",
        reply_id=f"chatcmpl-{secrets.token_hex(12)}",
        exchange=secrets.token_hex(16),
        input_tokens=480,
        output_tokens=170,
    )
