"""The process that stands between the proxy and the store.

It reads the journal into the store, and mirrors what the proxy serves from the store into files,
so the request path waits on neither. With DuckDB it also owns the file, and shares it.
"""

import logging
import math
import socket
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from threading import Event
from typing import BinaryIO

from gateway.config import Config
from gateway.errors import CausewayError, ConfigError, StoreError, StoreUnavailable
from gateway.store import connect, retention
from gateway.store.engines.engine import Engine
from gateway.store.folder import Folder
from gateway.store.journal import reserve
from gateway.store.learning import events
from gateway.store.log import erasures
from gateway.store.mirror import Mirror
from gateway.store.protocol import Store

log = logging.getLogger(__name__)

TICK_SECONDS = 0.3
INGEST_SECONDS = 0.7
"""A batch costs about as much as a thousand rows, so batches are as rare as freshness allows."""
RETRY_SECONDS = 1.0
EXPIRY_SECONDS = 600.0
ERASURE_SECONDS = 60.0
WARNING_SECONDS = 3600.0


def main(config: Config, beat: Callable[[], None], ready: Callable[[], None]) -> None:
    """Run until `SystemExit`. `ready` is called once the store is open, or known to be down."""
    folder = Folder.create(config.data)
    with _wait_for_lock(config, folder, beat, ready):
        complained = -math.inf
        disk = _Disk(folder)
        while True:
            try:
                disk.tend()
                _keep(config, folder, disk, beat, ready)
            except ConfigError:
                raise
            except (StoreError, OSError) as error:
                if time.monotonic() > complained + 60:
                    complained = time.monotonic()
                    log.error("rows are waiting in the journal: %s", error)
            ready()
            time.sleep(RETRY_SECONDS)


class _Disk:
    """Keeps the journal's reserve, and warns of a filling disk: hourly in the log, daily beyond."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._warned_at = -math.inf

    def tend(self, store: Store | None = None) -> None:
        with suppress(OSError):
            reserve.fill(self._folder.journal)
        due = time.monotonic() > self._warned_at + WARNING_SECONDS
        if store and due and (warning := reserve.shortage(self._folder.root)):
            self._warned_at = time.monotonic()
            log.warning(warning)
            today = f"disk_{time.strftime('%F', time.gmtime())}_{socket.gethostname()}"
            events.record(store, "", "", "disk_low", warning, id=today)


def _finish_erasures(store: Engine, config: Config) -> None:
    """Take up a `forget` that was interrupted. One that is still running is left to itself."""
    if erasures.any_open(store) and not Folder(config.data).is_held("forget"):
        from gateway.operations import forgetting

        log.info("finishing an erasure that was interrupted")
        forgetting.forget(store, config)


def _wait_for_lock(
    config: Config, folder: Folder, beat: Callable[[], None], ready: Callable[[], None]
) -> BinaryIO:
    if (lock := folder.try_lock("store")) is None:
        log.info("waiting for the command that has %s open", folder.root)
    while lock is None:
        # PostgreSQL can be used meanwhile, and the holder may be another replica's keeper.
        (beat if config.store is None else ready)()
        time.sleep(TICK_SECONDS)
        lock = folder.try_lock("store")
    return lock


def _keep(
    config: Config, folder: Folder, disk: _Disk, beat: Callable[[], None], ready: Callable[[], None]
) -> None:
    """Open the store and repeat each chore in its own thread, so that none delays another."""
    with connect.own(config, folder, ready) as (store, ingest), ThreadPoolExecutor() as threads:
        mirror = Mirror(store, folder.releases)
        chores: list[tuple[Callable[[], object], float]] = [
            (ingest.catch_up, INGEST_SECONDS),
            (mirror.sync, TICK_SECONDS),
            (partial(disk.tend, store), RETRY_SECONDS),
            (partial(_finish_erasures, store, config), ERASURE_SECONDS),
        ]
        if age := config.storage.retention:
            expire = partial(retention.expire, store, folder, age)
            chores.append((expire, min(age / 4, EXPIRY_SECONDS)))
        stop = Event()
        try:
            running = [threads.submit(_repeat, chore, pause, stop) for chore, pause in chores]
            ready()
            while not (failed := wait(running, 1, FIRST_EXCEPTION).done):
                beat()
            failed.pop().result()
        finally:
            stop.set()


def _repeat(chore: Callable[[], object], pause: float, stop: Event) -> None:
    """Do the chore until told to stop, and once more then.

    This is the keeper's fail-open boundary: one chore's failure doesn't stop the others. A store
    that is down ends them all, so that it can be opened afresh.
    """
    failures, stopping = 0, False
    while True:
        try:
            chore()
            failures = 0
        except StoreUnavailable:
            raise
        except Exception as error:
            failures += 1
            if failures.bit_count() == 1:
                expected = isinstance(error, CausewayError | OSError)
                log.error(
                    "a chore failed (%d in a row): %s", failures, error, exc_info=not expected
                )
        if stopping:
            return
        stopping = stop.wait(pause)
