"""python -m benchmarks.faults [kills] [outage] [disk] [upgrade]"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.faults import replicas, single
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
        return replicas.upgrade(folder, upstream, cluster.create_database())


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("faults", nargs="*", default=["kills", "outage", "disk", "upgrade"])
    for name in parser.parse_args().faults:
        with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
            print(name, measure(name, Path(folder), upstream), flush=True)


if __name__ == "__main__":
    main()
