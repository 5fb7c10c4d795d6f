"""python -m benchmarks.faults [kills] [outage] [disk] [room] [stages] [upgrade] [cost]"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.faults import cost, replicas, rewrites, single
from tests.harness import Upstream
from tests.harness.postgres import Cluster


def measure(name: str, folder: Path, upstream: Upstream) -> dict[str, object]:
    if name == "kills":
        return single.kills(folder, upstream, count=50)
    if name == "disk":
        return single.full_disk(folder, upstream)
    if name == "room":
        return rewrites.short_of_room(folder, [tenths / 10 for tenths in range(1, 31)])
    if name == "stages":
        return rewrites.killed(folder)
    with Cluster() as cluster:
        if name == "outage":
            return replicas.outage(folder, upstream, cluster, seconds=60)
        if name == "cost":
            return cost.of_a_row(folder, cluster.create_database())
        return replicas.upgrade(folder, upstream, cluster.create_database())


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    every = ["kills", "outage", "disk", "room", "stages", "upgrade", "cost"]
    parser.add_argument("faults", nargs="*", default=every)
    for name in parser.parse_args().faults:
        with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
            print(name, measure(name, Path(folder), upstream), flush=True)


if __name__ == "__main__":
    main()
