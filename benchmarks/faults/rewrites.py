"""The jobs that write a store afresh, with too little room, and killed at each stage."""

import os
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from tests.harness.disks import small_disk
from tests.harness.rewrites import JOBS, Scene

REQUESTS = 100


def short_of_room(folder: Path, shares: Sequence[float]) -> dict[str, object]:
    """For each job, how it ended with each share of the store's size free: done or refused."""
    scene, endings = Scene(folder / "scene", REQUESTS), dict.fromkeys(JOBS, "")
    with small_disk(folder / "disk", megabytes=96) as disk:
        for job in JOBS:
            for share in shares:
                size = scene.lay_out(disk / "data", job)
                with (disk / "ballast").open("wb") as ballast:
                    taken = shutil.disk_usage(disk).free - int(share * size)
                    os.posix_fallocate(ballast.fileno(), 0, taken)
                ending = scene.attempt(disk / "data", job)
                (disk / "ballast").unlink()
                scene.check(disk / "data", job, ending)
                endings[job] += ending[0]
    return {"MiB": round(size / 2**20, 1), **endings}


def killed(folder: Path) -> dict[str, object]:
    """For each job, the number of stages at which it was killed, found whole, and finished."""
    scene, kills = Scene(folder / "scene", REQUESTS), dict[str, object]()
    for job in JOBS:
        for stage in count():
            scene.lay_out(folder / "data", job)
            ending = scene.attempt(folder / "data", job, killed_at=stage)
            scene.check(folder / "data", job, ending)
            if ending == "done":
                kills[job] = stage
                break
    return kills
