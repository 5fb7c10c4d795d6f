"""The ways to reach the configured store, none of which can meet DuckDB's lock error."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress

from pydantic import SecretStr

from gateway.config import Config
from gateway.errors import ConfigError, MissingExtra, StoreError
from gateway.store.engines import migrations
from gateway.store.engines.engine import Engine
from gateway.store.engines.remote import RemoteStore
from gateway.store.engines.server import StoreServer
from gateway.store.folder import Folder
from gateway.store.journal.ingest import Ingest

PATIENCE_SECONDS = 30
PROXY_TIMEOUT_SECONDS = 30


@contextmanager
def open_store(config: Config) -> Iterator[Engine]:
    """The store, with the journal read in, whether or not a gateway is running.

    DuckDB is always reached through its owner's socket. Where no gateway runs and no other command
    owns it, this process becomes the owner, at the start or when the last one leaves.
    """
    if config.store is not None:
        with closing(open_postgres(config.store)) as store:
            _read_in_abandoned_journal(store, config)
            yield store
        return
    folder = Folder.create(config.data)
    with ExitStack() as ownership:
        claiming = threading.Lock()

        def claim() -> None:
            with claiming:
                if not folder.is_held("serve") and (lock := folder.try_lock("store")):
                    ownership.enter_context(lock)
                    ownership.enter_context(own(config, folder))

        with closing(RemoteStore(folder.socket, patience=PATIENCE_SECONDS, vacant=claim)) as remote:
            remote.query("SELECT 1")
            with suppress(StoreError):  # On a full disk, reading still works.
                remote.catch_up()
            yield remote


def is_served(config: Config) -> bool:
    """Whether a gateway with a learner holds the data folder. On PostgreSQL none does."""
    return config.store is None and Folder.create(config.data).is_held("learner")


def lazy_store(config: Config) -> Engine:
    """The store for the proxy: it connects on first use, and raises at once while it is down."""
    if config.store is not None:
        return _postgres(config.store, PROXY_TIMEOUT_SECONDS)
    return RemoteStore(Folder.create(config.data).socket, timeout=PROXY_TIMEOUT_SECONDS)


@contextmanager
def own(
    config: Config, folder: Folder, working: Callable[[], None] = lambda: None
) -> Iterator[tuple[Engine, Ingest]]:
    """Open the store as the holder of the folder's `store` lock, and share it if it is DuckDB."""
    if config.store is not None:
        with closing(open_postgres(config.store)) as store:
            yield store, Ingest(store, config, folder)
        return
    from gateway.store.conversion import open_duckdb

    with open_duckdb(folder.database, config.storage.memory_mb, working) as store:
        ingest = Ingest(store, config, folder)
        with closing(StoreServer(store, folder.socket, ingest.catch_up)):
            yield store, ingest


def open_to_learn(config: Config) -> AbstractContextManager[Engine]:
    """For a command that may run a job itself: it then holds the embedder beside DuckDB."""
    storage = config.storage.model_copy(update={"memory_mb": config.storage.memory_mb // 2})
    return open_store(config.model_copy(update={"storage": storage}))


def open_postgres(url: SecretStr) -> Engine:
    """The database at the latest format version."""
    with ExitStack() as on_failure:
        store = on_failure.enter_context(closing(_postgres(url)))
        migrations.migrate(store, "postgres")
        on_failure.pop_all()
    return store


def _postgres(url: SecretStr, timeout: float = math.inf) -> Engine:
    if not url.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ConfigError("the store must be a URL such as postgresql://user@host/database")
    try:
        from gateway.store.engines.postgres import PostgresStore
    except ImportError:
        raise MissingExtra("PostgreSQL", "postgres") from None
    return PostgresStore(url.get_secret_value(), timeout)


def _read_in_abandoned_journal(store: Engine, config: Config) -> None:
    folder = Folder(config.data)
    if folder.journal.is_dir() and (lock := folder.try_lock("store")):
        with lock:
            Ingest(store, config, folder).catch_up()
