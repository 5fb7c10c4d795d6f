"""Recorded runs of an airline's agent, played through the gateway with no feedback.

python -m benchmarks.episodes.airline DATA/tau-airline
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from gateway.learner.problems import listing
from gateway.learner.steps.episodes import with_episodes
from gateway.scoring.reactions.following import catch_up
from gateway.store.engines.duckdb import DuckStore
from gateway.views.problems import listed
from policies.budgetapo import Trial
from reward.embeddings import SentenceEmbedder
from tests.gateway.proxy.rig import Rig, Script, completion

ROUTE = "airline"


def play(rig: Any, script: Any, number: int, messages: list[Any], tools: list[Any]) -> None:
    for place, message in enumerate(messages):
        if message["role"] == "assistant":
            script.seen.clear()
            script.reply(completion(choices=[{"message": message, "finish_reason": "stop"}]))
            fields = {"messages": messages[:place], "tools": tools, "user": str(number)}
            rig.chat({"x-causeway-route": ROUTE}, **fields).raise_for_status()


def main(folder: str) -> None:
    runs = pq.read_table(Path(folder) / "rows.parquet").to_pylist()
    recorded = [json.loads(run["messages"]) for run in runs]
    # The source has the tools' names, and not their descriptions.
    names = {message["name"] for run in recorded for message in run if message["role"] == "tool"}
    tools = [{"type": "function", "function": {"name": name}} for name in sorted(names)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        DuckStore(Path(scratch) / "causeway.duckdb") as store,
        Script() as script,
        Rig(Path(scratch), store, script.url) as rig,
    ):
        for number, messages in enumerate(recorded):
            play(rig, script, number, messages, tools)
        print(rig.sql("SELECT count(*) AS requests, count(DISTINCT conversation) FROM requests"))
        catch_up(store, rig.config, ROUTE)
        sql = (
            "SELECT DISTINCT end_user FROM reactions JOIN requests ON id = request_id WHERE failed"
        )
        flagged = {int(row["end_user"]) for row in rig.sql(sql)}
        failed = {number for number, run in enumerate(runs) if run["reward"] < 1}
        both = len(flagged & failed)
        print(f"{len(flagged)} of {len(runs)} runs have a failed step, and {len(failed)} failed")
        print(f"precision {both / len(flagged):.2f}, recall {both / len(failed):.2f}")
        listing.update(store, rig.config, ROUTE, SentenceEmbedder())
        problems = listed(store, ROUTE)
        print(*(f"{each.count:3} {each.title}" for each in problems), sep="\n")
        cases = {problem.examples[-1]: Trial(0) for problem in problems[:3]}
        shown = with_episodes(store, rig.config, cases)
        print(*(trial.episode for trial in shown.values()), sep="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
