"""Disk space that is kept for the journal, and the warning that comes well before it is needed.

The reserve is a file of no content. When the disk refuses a record, the file is shortened by just
that much, so that whatever filled the disk has next to no chance of taking the room.
"""

import fcntl
import os
import shutil
from pathlib import Path

NAME = "reserve"
BYTES = 64 << 20
ROOMY = 10 << 30
"""A disk with this much free needs neither a reserve nor a warning."""
LOW_SHARE, LOW_BYTES = 0.1, 2 * BYTES


def fill(journal: Path) -> None:
    """Bring the reserve to its size, taking at most a quarter of what the disk has left."""
    path = journal / NAME
    if (free := shutil.disk_usage(journal.parent).free) >= ROOMY:
        path.unlink(missing_ok=True)
        return
    journal.mkdir(exist_ok=True, mode=0o700)
    with path.open("ab", buffering=0) as file:
        held = path.stat().st_size
        for _ in range((min(BYTES, (free + held) // 4) - held) >> 16):
            file.write(os.urandom(1 << 16))  # A filesystem may compress zeros to nothing.


def release(journal: Path, size: int) -> bool:
    """Give the disk at least `size` bytes, or all that is left. Whether there was any."""
    try:
        with (journal / NAME).open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            held = os.fstat(file.fileno())
            blocks = (held.st_size - size) // held.st_blksize
            file.truncate(max(blocks, 0) * held.st_blksize)
    except OSError:
        return False
    return held.st_size > 0


def shortage(data: Path) -> str | None:
    """What an operator should be told, if the data folder's disk is filling up."""
    total, _, free = shutil.disk_usage(data)
    if free >= min(max(LOW_SHARE * total, LOW_BYTES), ROOMY):
        return None
    return (
        f"The disk of {data.resolve()} has {free >> 20:,} MiB left. "
        "Free some space or set storage.retention, before requests go unlogged."
    )
