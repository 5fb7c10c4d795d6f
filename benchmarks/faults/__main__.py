"""python -m benchmarks.faults [kills] [outage] [disk] [upgrade] [cost]"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.faults import cost, replicas, single
from tests.harness import Upstream
from tests.harness.postgres import Cluster


def measure(name: str, folder: Path, upstream: Upstream) -> dict[str, object]:
    if name == "kills":
        return single.kills(folder, upstream, count=50)
    if name == "disk":
        return single.full_disk(folder, upstream)
    with Cluster() as cluster:
        if name == "outage":
            return replicas.outage(folder, upstream, cluster, seconds=60)
        if name == "cost":
            return cost.of_a_row(folder, cluster.create_database())
        return replicas.upgrade(folder, upstream, cluster.create_database())


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("faults", nargs="*", default=["kills", "outage", "disk", "upgrade", "cost"])
    for name in parser.parse_args().faults:
        with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
            print(name, measure(name, Path(folder), upstream), flush=True)


if __name__ == "__main__":
    main()
