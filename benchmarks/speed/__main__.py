"""python -m benchmarks.speed DATA {peers,refit,streams,memory}

Needs nginx, wrk and two cores: one for the gateway, and one for the mock and the load.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.speed import peers, servers, strain, streams

PARTS = {
    "peers": peers.compare,
    "refit": strain.refit,
    "streams": streams.streams,
    "memory": strain.memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path, help="the folder of recorded matrices")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--tensorzero", type=Path, help="a virtual environment that has it")
    parser.add_argument("--litellm", type=Path, help="a virtual environment with litellm[proxy]")
    parser.add_argument("--release", type=Path, help="a file that keeps the fit between runs")
    parser.add_argument("--released", type=Path, help="a checkout of an earlier Causeway")
    parser.add_argument("--agents", action="store_true", help="200 KB turns, not 2 KB requests")
    parser.add_argument("--chart", type=Path, help="an image to draw")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="of each round's flood")
    parser.add_argument("--requests", type=int, default=1_000_000, help="for `memory`")
    args = parser.parse_args()
    os.sched_setaffinity(0, {servers.LOAD_CORE})
    with tempfile.TemporaryDirectory() as folder:
        args.release = args.release or Path(folder, "release.json")
        PARTS[args.part](args, Path(folder))


if __name__ == "__main__":
    main()
