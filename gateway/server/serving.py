"""The processes of `causeway serve` and `causeway worker`, in the order they start and stop."""

import logging
import signal
import socket
import time
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from importlib import import_module

from gateway.config import Config
from gateway.config_loading import remember
from gateway.errors import ConfigError
from gateway.proxy.access import sign_in_link
from gateway.proxy.conversations import board
from gateway.server.supervisor import DRAIN_SECONDS, Child, exit_on, leave_soon, supervised
from gateway.store.folder import Folder, LockName
from gateway.telemetry import logs

log = logging.getLogger(__name__)

HANDOVER_SECONDS = 3


def serve(config: Config) -> None:
    """Run the proxy in this process, and the keeper, learner and further proxies as children."""
    if config.upstream.url is None and not config.upstreams:
        raise ConfigError("no upstream: pass --upstream URL, such as https://api.openai.com/v1")
    logs.configure(config)
    exit_on(signal.SIGTERM, signal.SIGINT)
    with suppress(SystemExit), ExitStack() as running:
        listener = running.enter_context(_bind(config.server.host, config.server.port))
        running.enter_context(_claim(config, "serve"))
        remember(config)
        keeper = Child("keeper", config, grace=30)
        running.callback(keeper.stop)
        import_module("gateway.server.app")  # While the keeper starts.
        keeper.wait_until_ready()
        running.enter_context(supervised(keeper))
        host, port = listener.getsockname()[:2]
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        log.info("the console is at %s", sign_in_link(config, address))
        if config.server.learner:
            running.enter_context(_claim(config, "learner"))
            running.enter_context(supervised(Child("learner", config)))
        shared = board.create()
        for _ in range(config.server.workers - 1):
            descriptors = [listener.fileno(), shared]
            worker = Child("proxy", config, descriptors=descriptors, grace=DRAIN_SECONDS)
            # The proxy closes the listener as it starts to drain, and the others drain with it.
            running.enter_context(supervised(worker, lambda: listener.fileno() != -1))
        proxy(config, listener, shared)
    leave_soon()


def proxy(config: Config, listener: socket.socket, shared: int) -> None:
    """Serve until SIGTERM, then let the requests under way finish. `shared` is the board."""
    from gateway.server.app import run
    from gateway.store.connect import lazy_store
    from gateway.store.journal.appending import Journal
    from gateway.store.journal.redaction import scrubber

    journal = Journal(Folder.create(config.data).journal, scrubber(config))
    with closing(journal), closing(lazy_store(config)) as store:
        posts = board.SharedBoard(shared) if config.server.workers > 1 else board.PrivateBoard()
        run(config, journal, store, posts, listener)


def work(config: Config) -> None:
    """Keep one learner running on a shared store, until SIGTERM."""
    from gateway.store.connect import open_postgres

    if config.store is None:
        raise ConfigError("a worker needs --store postgresql://...; with DuckDB, `serve` learns")
    open_postgres(config.store).close()
    logs.configure(config)
    exit_on(signal.SIGTERM, signal.SIGINT)
    with supervised(Child("learner", config)):
        log.info("the worker is waiting for jobs")
        while True:
            signal.pause()


def _bind(host: str, port: int) -> socket.socket:
    """Bound but not yet listening, so that clients are refused until they can be served."""
    with ExitStack() as on_failure:
        try:
            addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            family, kind, protocol, _, address = min(addresses, key=lambda found: found[0])
            listener = on_failure.enter_context(socket.socket(family, kind, protocol))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"can't listen on {host}, port {port}: {error}") from None
        on_failure.pop_all()
    return listener


def _claim(config: Config, name: LockName) -> AbstractContextManager[object]:
    """Mark the folder as served, so that commands leave the DuckDB file to the keeper."""
    folder = Folder.create(config.data)
    if config.store is not None:
        return nullcontext()
    deadline = time.monotonic() + HANDOVER_SECONDS
    while (lock := folder.try_lock(name)) is None:
        if time.monotonic() > deadline:
            raise ConfigError(
                f"another gateway is already serving {folder.root}: stop it, or pass another --data"
            )
        time.sleep(0.02)
    return lock
