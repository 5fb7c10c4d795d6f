"""The data folder's layout, and the locks by which processes share it."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, Self

from gateway.errors import ConfigError

LockName = Literal["serve", "learner", "store", "forget"]
"""A gateway on DuckDB holds `serve` for as long as it runs, and `learner` too if it has one.
Whoever holds `store` reads the journal in, and has the DuckDB file open.
An erasure holds `forget`, shared, while it runs."""


@dataclass(frozen=True)
class Folder:
    root: Path

    @classmethod
    def create(cls, root: Path) -> Self:
        try:
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise ConfigError(f"can't use {root} as the data folder: {error.strerror}") from None
        return cls(root.resolve())

    @property
    def database(self) -> Path:
        return self.root / "causeway.duckdb"

    @property
    def socket(self) -> Path:
        return self.root / "store.sock"

    @property
    def journal(self) -> Path:
        return self.root / "journal"

    @property
    def set_aside(self) -> Path:
        return self.root / "set-aside"

    @property
    def releases(self) -> Path:
        return self.root / "releases"

    def try_lock(self, name: LockName, *, shared: bool = False) -> BinaryIO | None:
        """The lock, if it is free. It lasts until the file is closed or the process dies."""
        try:
            file = (self.root / f"{name}.lock").open("ab")
        except OSError as error:
            raise ConfigError(f"can't write to {self.root}: {error.strerror}") from None
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def is_held(self, name: LockName) -> bool:
        if (lock := self.try_lock(name, shared=True)) is not None:
            lock.close()
        return lock is None


def flush(path: Path) -> None:
    """Make a file's contents, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
