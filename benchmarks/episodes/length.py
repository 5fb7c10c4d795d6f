"""The processor time that it takes to read one long episode.

python -m benchmarks.episodes.length
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.episodes.airline import ROUTE, play
from gateway.scoring import episodes
from gateway.scoring.reactions.following import catch_up
from gateway.store.engines.duckdb import DuckStore
from tests.gateway.proxy.rig import Rig, Script


def recorded(steps: int) -> list[Any]:
    """Every tenth call meets an error."""
    messages: list[Any] = [{"role": "user", "content": "Check every order."}]
    for step in range(steps):
        function = {"name": "find", "arguments": json.dumps({"order": step})}
        result = f"Order {step} is in the van. " * 20 if step % 10 else "Error: too early"
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{step}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": result},
        ]
    return [*messages, {"role": "assistant", "content": "Done."}]


def main() -> None:
    print("| steps | finding reactions, s | the whole episode, s |\n|---|---|---|")
    for steps in (20, 100, 200, 400):
        with (
            tempfile.TemporaryDirectory() as scratch,
            DuckStore(Path(scratch) / "causeway.duckdb") as store,
            Script() as script,
            Rig(Path(scratch), store, script.url) as rig,
        ):
            play(rig, script, 0, recorded(steps), [{"function": {"name": "find"}}])
            [first] = rig.sql("SELECT id FROM request_log WHERE follows IS NULL")
            started = time.process_time()
            catch_up(store, rig.config, ROUTE)
            found = time.process_time()
            assert len(episodes.around(store, [first["id"]])[first["id"]].steps) == steps
            print(f"| {steps} | {found - started:.2f} | {time.process_time() - found:.2f} |")


if __name__ == "__main__":
    main()
