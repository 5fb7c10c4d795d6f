"""Have a released Causeway write a data folder, and record what that release reads from it.

    PYTHONPATH=CHECKOUT python tests/gateway/store/released/make.py ARCHIVE.tar.xz

The traffic is model-written and the upstream is scripted. An archive never changes once committed.
"""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from itertools import islice
from pathlib import Path

import psutil

from gateway.config import Config
from gateway.store.connect import open_store
from gateway.store.log import requests
from tests.harness import Gateway, eventually
from tests.harness.shop import Shop, questions
from tests.harness.upstream import Upstream

CONFIG = """
[learning]
refit_every = "1s"
calls_per_minute = 100000
pool = 4
cycle_replays = 150
"""
TOOLS = [{"type": "function", "function": {"name": "track", "parameters": {"type": "object"}}}]


def main(archive):
    with tempfile.TemporaryDirectory() as scratch, Upstream() as upstream:
        folder = Path(scratch)
        Shop(upstream)
        with Gateway(folder, upstream.url, CONFIG, ["--writer", "writer"]) as gateway:
            teach(gateway, "shop", until="serving")
            start_a_test(gateway)
            send_documents(gateway)
            converse(gateway, "early")
            fit_an_import(gateway)
            eventually(lambda: not gateway.sql("SELECT id FROM runs WHERE status = 'running'"))
            queue_a_job(gateway)
            gateway.json("backup", "backup.duckdb")
            crash_with_rows_in_the_journal(gateway)
        shutil.copytree(folder / "causeway-data", folder / "data", ignore=lambda *_: ["store.sock"])
        gateway.json("restore", "backup.duckdb", "--data", "restored")
        expected = {"data": read(gateway, "causeway-data"), "backup": read(gateway, "restored")}
        (folder / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(archive, "w:xz") as tar:
            for name in ("data", "backup.duckdb", "queries.csv", "expected.json"):
                tar.add(folder / name, name)


def teach(gateway, route, until):
    asked = questions(seed=1)

    def reached():
        for query, reference in islice(asked, 40):
            gateway.feedback(id=gateway.ask(query, route=route).parse().id, reference=reference)
        gateway.rest()
        return (gateway.status(route) or {}).get("state") == until

    eventually(reached, patience=900)


def start_a_test(gateway):
    """A live test with a few outcomes, and too few to end it."""
    teach(gateway, "trial", until="testing")
    for query, reference in islice(questions(seed=5), 20):
        gateway.feedback(id=gateway.ask(query, route="trial").parse().id, reference=reference)


def send_documents(gateway):
    for number in range(3):
        text = " ".join(f"Clause {number}.{line} holds in Zürich." for line in range(2000))
        gateway.ask(f"Check this. {text}", f"You check contracts. {text}", route="contracts")


def queue_a_job(gateway):
    """With the learner stopped, the job that a command asks for stays in the queue."""
    children = psutil.Process(gateway.process.pid).children()
    next(child for child in children if "learner" in child.cmdline()).suspend()
    command = [sys.executable, "-m", "gateway.cli", "optimize", "--route", "shop", "--budget", "60"]
    with subprocess.Popen(command, cwd=gateway.folder) as waiting:
        eventually(lambda: gateway.sql("SELECT id FROM jobs WHERE kind = 'budgetapo'"))
        waiting.kill()


def converse(gateway, user):
    """Both wire formats, with tools, later turns and each kind of feedback."""
    messages = [{"role": "system", "content": "You track parcels for the Émile & Fils shop."}]
    for turn in range(3):
        messages.append({"role": "user", "content": f"Is parcel {turn} bound for Oslo? 📦"})
        reply = gateway.client.chat.completions.create(
            model="subject",
            messages=messages,
            tools=TOOLS,
            user=user,
            extra_headers={"x-causeway-conversation": f"talk-{user}"},
        )
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})
    gateway.feedback(id=reply.id, score=0.25, comment="It never looked the parcel up.")
    gateway.feedback(conversation=f"talk-{user}", score=True)
    for content in ("What is 2 and 3?", [{"role": "user", "content": "What is 4 and 5?"}]):
        reply = gateway.client.responses.create(
            model="subject", instructions="Add up, in digits.", input=content
        )
    gateway.feedback(id=reply.id, reference="9")


def fit_an_import(gateway):
    prompts = {"Answer.": "", "Answer with the sum.": "total", "Answer with the city.": "going"}
    rows = [
        (query, prompt, float(bool(word) and word in query))
        for query, _ in islice(questions(seed=2), 80)
        for prompt, word in prompts.items()
    ]
    write(gateway.folder / "triplets.csv", ["query", "prompt", "outcome"], rows)
    write(gateway.folder / "queries.csv", ["query", "reference"], islice(questions(seed=3), 8))
    gateway.json("import", "triplets.csv", "--route", "imported", "--baseline", "Answer.")
    assert gateway.run("learn", "--route", "imported").returncode == 0


def crash_with_rows_in_the_journal(gateway):
    for child in psutil.Process(gateway.process.pid).children():
        child.suspend()
    for query, _ in islice(questions(seed=4), 3):
        gateway.ask(query, route="shop")
    gateway.client.responses.create(model="subject", instructions="Add up, in digits.", input="1?")
    os.killpg(gateway.process.pid, signal.SIGKILL)


def read(gateway, data):
    queries = {view: f"SELECT * FROM {view}" for view in ("requests", "triplets", "runs")}
    queries["jobs"] = "SELECT id, route, kind, status FROM jobs"
    found = {name: gateway.json("sql", sql, "--data", data) for name, sql in queries.items()}
    found["status"] = gateway.json("status", "--data", data)["routes"]
    with open_store(Config(data=gateway.folder / data)) as store:
        logged = requests.load(store, [row["id"] for row in found["requests"]])
    found["bodies"] = [{"id": each.id, "body": each.body.decode()} for each in logged]
    found["suggest"] = {
        route: gateway.json("suggest", "queries.csv", "--route", route, "--data", data)
        for route in ("shop", "imported")
    }
    return found


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


if __name__ == "__main__":
    main(*sys.argv[1:])
