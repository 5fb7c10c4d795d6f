"""python -m benchmarks.agents {disk,memory,upgrade,idle,redaction}"""

import argparse
import base64
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import httpx
import psutil

from benchmarks.agents import traffic
from gateway.config import Config
from gateway.store.connect import open_store
from gateway.store.journal.appending import Journal
from gateway.store.log import requests
from gateway.store.records import Request
from tests.harness import Gateway, Upstream
from tests.harness.gateway import eventually

MIB = 2**20


def journal(data: Path, rows: Iterable[Request]) -> None:
    with closing(Journal(data / "journal")) as appending:
        for row in rows:
            appending.append(row)


def disk(folder: Path, args: argparse.Namespace) -> None:
    """Each store is filled ten requests at a time, then closed. The whole folder is counted."""

    def measure(name: str, conversations: int, turns: int) -> int:
        rows = (row for n in range(conversations) for row in traffic.conversation(n, turns))
        with open_store(Config(data=folder / name)) as store:
            while batch := list(itertools.islice(rows, 10)):
                requests.add(store, batch)
        return sum(file.stat().st_size for file in (folder / name).iterdir() if file.is_file())

    empty = measure("empty", 0, 0)
    print(f"An empty store takes {empty / MIB:.2f} MiB.\n")
    print(
        "| conversations | turns | distinct text, MiB | disk, MiB | ratio | less an empty store |"
    )
    for conversations, turns in itertools.product((1, 10), (40, 400)):
        size = measure(f"{conversations}x{turns}", conversations, turns)
        text = conversations * turns * 3500 + len(json.dumps(traffic.TOOLS))
        figures = text / MIB, size / MIB, size / text, (size - empty) / text
        print(f"| {conversations} | {turns} |", " | ".join(f"{n:.2f}" for n in figures), "|")


def timed(label: str, folder: Path, *arguments: str, kill_after: float | None = None) -> str:
    """Run a command with no gateway, so that it holds the store itself, and print its peak RSS."""
    started, output = time.monotonic(), folder / "output"
    with output.open("w") as out:
        command = [sys.executable, "-m", "gateway.cli", *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=out)
    if kill_after:
        threading.Timer(kill_after, os.kill, [process.pid, signal.SIGKILL]).start()
    _, status, usage = os.wait4(process.pid, 0)
    assert kill_after or status == 0, label
    print(f"| {label} | {time.monotonic() - started:.0f} | {usage.ru_maxrss >> 10} |", flush=True)
    return output.read_text()


def load(args: argparse.Namespace) -> Iterable[Request]:
    """Conversations of 20 turns with 60 KB of tools, and requests with a 2 MB image among them."""
    conversations = args.requests // 20
    for n in range(conversations):
        yield from traffic.conversation(n, 20)
        first, last = (args.images * k // conversations for k in (n, n + 1))
        yield from map(traffic.with_image, range(first, last))


def memory(folder: Path, args: argparse.Namespace) -> None:
    data = folder / "causeway-data"
    journal(data, load(args))
    print("| | seconds | peak RSS, MiB |\n|---|---|---|")
    timed("reading the journal in", folder, "status")
    timed("`request`, an image", folder, "request", "i7-0")
    timed("`request`, turn 20", folder, "request", "c7-19")
    with Upstream(lambda body: "<prompt>Be brief.</prompt><score>1</score>") as upstream:
        (folder / "causeway.toml").write_text(
            f"""upstream.url = "{upstream.url}"
            writer.model = "writer"
            judge.model = "judge"
            learning = {{ mode = "auto", calls_per_minute = 100000, cycle_replays = 100 }}
            routes.agent.mode = "auto" """
        )
        timed("a refit, with replays and the embedder", folder, "learn", "--route", "agent")
    timed("`forget`", folder, "forget", "--user", "user-i7", "--user", "user-c7")
    timed("`backup`", folder, "backup", "backup.duckdb")
    timed("`restore`", folder, "restore", "backup.duckdb", "--data", "restored")
    print(f"\nThe store takes {(data / 'causeway.duckdb').stat().st_size / MIB:,.0f} MiB.")


def upgrade(folder: Path, args: argparse.Namespace) -> None:
    """`--released` is a checkout of format 1, which reads the same journal into its own store."""
    data = folder / "causeway-data"
    journal(data, load(args))
    old = [sys.executable, "-m", "gateway.cli", "sql", "SELECT 1", "--data", str(data)]
    roomy = {"PYTHONPATH": str(args.released), "CAUSEWAY_STORAGE__MEMORY_MB": "12000"}
    subprocess.run(old, cwd=args.released, env=os.environ | roomy, check=True, capture_output=True)
    print(f"Format 1 takes {(data / 'causeway.duckdb').stat().st_size / MIB:,.0f} MiB.\n")
    print("| | seconds | peak RSS, MiB |\n|---|---|---|")
    for seconds in (4, 9):
        timed("killed", folder, "status", kill_after=seconds)
    timed("to the end", folder, "status")
    with open_store(Config(data=data)) as store:
        expected = load(args)
        while batch := list(itertools.islice(expected, 100)):
            found = requests.load(store, [row.id for row in batch])
            assert [row.body for row in found] == [row.body for row in batch]
    print(
        f"\nEvery body is the same, in {(data / 'causeway.duckdb').stat().st_size / MIB:,.0f} MiB."
    )


def idle(folder: Path, args: argparse.Namespace) -> None:
    with Upstream() as upstream, Gateway(folder, upstream.url, flags=["--writer", "w"]) as gateway:
        for n, _ in itertools.product(range(args.routes), range(3)):
            gateway.ask("Hello", f"You answer for shop {n}.", route=f"shop-{n}")
        count = "SELECT count(*) AS n FROM splits"
        eventually(lambda: time.sleep(5) or gateway.sql(count) == [{"n": args.routes}], 900)
        time.sleep(45)
        parent = psutil.Process(gateway.process.pid)
        family = dict(
            zip(("proxy", "keeper", "learner"), [parent, *parent.children()], strict=True)
        )
        before = {name: sum(each.cpu_times()[:2]) for name, each in family.items()}
        time.sleep(args.seconds)
        used = {name: sum(each.cpu_times()[:2]) - before[name] for name, each in family.items()}
        for name, seconds in (used | {"all": sum(used.values())}).items():
            print(f"{name}: {seconds / args.seconds:.2%} of a core")


def redaction(folder: Path, args: argparse.Namespace) -> None:
    """The slowest health check while large bodies are redacted."""
    image = "data:image/png;base64," + base64.b64encode(os.urandom(3_000_000)).decode()
    contents = {
        "nothing": "Hello",
        "a 4 MB image": [{"type": "image_url", "image_url": {"url": image}}],
        "4 MB of text": traffic.text(random.Random(0), 4_000_000),
    }
    config = 'storage.redact = ["email", "phone", "card", "secret"]'
    with Upstream() as upstream, Gateway(folder, upstream.url, config, ["--no-learner"]) as gateway:
        for name, content in contents.items():
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": content}]})
            (folder / "body").write_text(body)
            post = ["curl", "-s", "-d", "@body", *[f"{gateway.url}/v1/chat/completions"] * 5]
            waits = []
            with (
                subprocess.Popen(post, cwd=folder, stdout=subprocess.DEVNULL) as posting,
                httpx.Client() as client,
            ):
                while posting.poll() is None or len(waits) < 100:
                    waits.append(client.get(f"{gateway.url}/healthz").elapsed.total_seconds())
            print(f"{name}: the slowest of {len(waits)} took {1000 * max(waits):.0f} ms")


def main() -> None:
    parts = {each.__name__: each for each in (disk, memory, upgrade, idle, redaction)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--images", type=int, default=2_000)
    parser.add_argument("--released", type=Path)
    parser.add_argument("--routes", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](Path(folder), args)


if __name__ == "__main__":
    main()
