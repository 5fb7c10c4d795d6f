"""The entry point of a process that `supervisor` starts, with `ROLE LIFELINE [SOCKET BOARD]`."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.server.supervisor import exit_on, leave_soon
from gateway.telemetry import logs

STUCK_SECONDS = 120


class Lifeline:
    """Tells the parent that we are alive, until `beat` stops being called. Exits if it dies."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._connection: Connection[Any, Any] = Connection(descriptor)
        self._sending = threading.Lock()
        self._beaten_at: float | None = None
        self.config: Config = self._connection.recv()
        threading.Thread(target=self._pulse, name="lifeline", daemon=True).start()

    def beat(self) -> None:
        self._beaten_at = time.monotonic()

    def ready(self) -> None:
        self.beat()
        self.send("ready")

    def send(self, message: str | CausewayError) -> None:
        with self._sending, suppress(OSError):
            self._connection.send(message)

    def _pulse(self) -> None:
        while not self._connection.poll(1):
            if self._beaten_at is None or time.monotonic() - self._beaten_at < STUCK_SECONDS:
                self.send("pulse")
        os._exit(1)


def run(role: str, lifeline: Lifeline, descriptors: list[int]) -> None:
    """Run the role's main loop, importing only the code that it needs."""
    if role == "keeper":
        from gateway.server import keeper

        keeper.main(lifeline.config, lifeline.beat, lifeline.ready)
    elif role == "learner":
        gc.set_threshold(20_000)  # Each full collection walks all of torch.
        from gateway.learner.main import main as learn
        from gateway.operations import notify

        learn(lifeline.config, lifeline.beat, notify.deliver)
    else:
        from gateway.server.serving import proxy

        with suppress(SystemExit):
            proxy(lifeline.config, socket.socket(fileno=descriptors[0]), descriptors[1])
        leave_soon()


def main(role: str, *descriptors: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on, in order.
    exit_on(signal.SIGTERM)
    lifeline = Lifeline(int(descriptors[0]))
    logs.configure(lifeline.config)
    try:
        run(role, lifeline, [int(number) for number in descriptors[1:]])
    except CausewayError as error:
        # The parent answers with SIGTERM, which would print a traceback over the error's one line.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        lifeline.send(error)
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
