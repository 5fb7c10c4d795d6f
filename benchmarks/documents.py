"""Peak memory of the commands that read the whole log, when each request is a 200 KB document.

python -m benchmarks.documents FOLDER REQUESTS [backup] [restore] [learn] [forget]
"""

import json
import os
import random
import subprocess
import sys
from itertools import islice
from pathlib import Path

from gateway.config import Config
from gateway.store.conversion import open_duckdb
from gateway.store.folder import Folder
from gateway.store.log import feedback, requests
from tests.harness import Upstream, records
from tests.harness.shop import Shop, questions

SIZE, REFERENCED = 200_000, 2500
CONFIG = """
[upstream]
url = "{url}"

[writer]
model = "writer"

[learning]
calls_per_minute = 100000
pool = 4
cycle_replays = 150
"""
COMMANDS = (
    ("backup", "backup.duckdb"),
    ("restore", "backup.duckdb", "--data", "restored"),
    ("learn", "--route", "shop"),
    ("forget", "--user", "user-7"),
)


def fill(data: Folder, count: int) -> None:
    """Every request has a document of its own in made-up words, and the latest a reference."""
    rng, asked = random.Random(0), questions(seed=0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(3000)]
    corpus = " ".join(rng.choices(words, k=2_000_000))
    with open_duckdb(data.database, Config().storage.memory_mb) as store:
        for first in range(0, count, 50):
            logged, said = [], []
            for n, (question, reference) in enumerate(islice(asked, 50), first):
                start = rng.randrange(len(corpus) - SIZE)
                query = f"{question}\n\n{corpus[start : start + SIZE]}"
                body = json.dumps({"messages": [{"role": "user", "content": query}]}).encode()
                logged.append(
                    records.request(f"r{n}", query=query, body=body, end_user=f"user-{n}")
                )
                said.append(records.feedback(f"r{n}", reference=reference))
            requests.add(store, logged)
            if first >= count - REFERENCED:
                feedback.add(store, Config(), said)


def measure(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "gateway.cli", *arguments]
    with subprocess.Popen(command, cwd=folder, env=os.environ | {"OPENAI_API_KEY": "sk-"}) as run:
        _, status, usage = os.wait4(run.pid, 0)
    code, seconds = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime
    return f"exit {code}, {usage.ru_maxrss >> 10} MiB, {seconds:.0f} s of CPU"


def main(folder: Path, count: int, wanted: list[str]) -> None:
    data = Folder.create(folder / "causeway-data")
    if not data.database.exists():
        if (child := os.fork()) == 0:  # A command's peak would otherwise start at this process's.
            fill(data, count)
            os._exit(0)
        os.wait4(child, 0)
    print(f"{count:,} requests, {data.database.stat().st_size >> 20:,} MiB", flush=True)
    with Upstream() as upstream:
        Shop(upstream)
        (folder / "causeway.toml").write_text(CONFIG.format(url=upstream.url))
        for arguments in COMMANDS:
            if arguments[0] in (wanted or arguments):
                print(f"{arguments[0]}: {measure(folder, *arguments)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
