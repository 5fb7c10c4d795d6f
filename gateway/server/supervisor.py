"""Child processes that are restarted when they crash or hang, and that never outlive the parent.

Each child is joined to the parent by a lifeline: a socket on which it gets its configuration and
sends a pulse every second. The end of that socket tells the child that the parent has died.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Literal

from gateway.config import Config
from gateway.errors import CausewayError

log = logging.getLogger(__name__)

Role = Literal["keeper", "learner", "proxy"]

TICK_SECONDS = 0.25
SILENCE_SECONDS = 60.0
DRAIN_SECONDS = 600
LAST_SECONDS = 5.0
LONGEST_BACKOFF_SECONDS = 30.0
LEARNER_NICENESS = 10


class Child:
    """A child process in one role, which `tend` replaces whenever it exits or hangs."""

    def __init__(
        self,
        role: Role,
        config: Config,
        *,
        descriptors: Sequence[int] = (),
        grace: float = 10.0,
        silence: float = SILENCE_SECONDS,
    ) -> None:
        self.role, self._config, self._descriptors = role, config, descriptors
        self._grace, self._silence = grace, silence
        self._backoff = 0.0
        self._start()

    def wait_until_ready(self) -> None:
        """Wait for the child to start, and raise any `CausewayError` that prevents it."""
        with suppress(EOFError, OSError):
            while (message := self._lifeline.recv()) != "ready":
                if isinstance(message, CausewayError):
                    raise message

    def tend(self) -> None:
        """Restart a dead child, or kill a hung one. Time is counted in calls, as clocks jump."""
        if self._restart_at is not None:
            if time.monotonic() >= self._restart_at:
                self._start()
        elif self.process.poll() is not None:
            self._plan_restart()
        elif self._silent_for() > self._silence:
            log.error("the %s has hung, and is being killed", self.role)
            self.process.kill()

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(self._grace)
        self.process.kill()
        self.process.wait()
        self._lifeline.close()

    def _start(self) -> None:
        self._lifeline, theirs = Pipe()
        with theirs:
            descriptors = [theirs.fileno(), *self._descriptors]
            # -P keeps a `gateway` or `reward` module in the working directory from hiding ours.
            command = [sys.executable, "-P", "-m", "gateway.server.child", self.role]
            self.process = subprocess.Popen(
                [*command, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                # By default OpenMP's threads spin, which stalls a fit on a busy machine.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            )
        with suppress(OSError):  # A child that is dead already is found by `tend`.
            if self.role == "learner":
                os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + LEARNER_NICENESS)
            self._lifeline.send(self._config)
        self._started_at, self._silent = time.monotonic(), 0.0
        self._restart_at: float | None = None

    def _silent_for(self) -> float:
        self._silent += TICK_SECONDS
        with suppress(EOFError, OSError):
            while self._lifeline.poll():
                if isinstance(message := self._lifeline.recv(), CausewayError):
                    log.error("the %s can't run: %s", self.role, message)
                self._silent = 0.0
        return self._silent

    def _plan_restart(self) -> None:
        """Set the time of the restart: now, or ever later for a child that keeps exiting early."""
        self._silent_for()
        self._lifeline.close()
        if time.monotonic() - self._started_at > LONGEST_BACKOFF_SECONDS:
            self._backoff = 0.0
        log.error("the %s exited with %s, and will restart", self.role, self.process.returncode)
        self._restart_at = time.monotonic() + self._backoff
        self._backoff = min(2 * self._backoff + TICK_SECONDS, LONGEST_BACKOFF_SECONDS)


@contextmanager
def supervised(child: Child, wanted: Callable[[], bool] = lambda: True) -> Iterator[Child]:
    """Keep the child running until the block ends, or until it is no longer `wanted`."""
    done = threading.Event()

    def tend() -> None:
        while not done.wait(TICK_SECONDS) and wanted():
            try:
                child.tend()
            except OSError as error:
                log.error("the %s can't be started: %s", child.role, error)
        child.stop()

    thread = threading.Thread(target=tend, name=f"tend-{child.role}", daemon=True)
    thread.start()
    try:
        yield child
    finally:
        done.set()
        thread.join()


def leave_soon() -> None:
    """Once all is tidied up: Python would wait for ever on a thread in a frozen store's call."""
    timer = threading.Timer(LAST_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


def exit_on(*signals: signal.Signals) -> None:
    """Turn the first such signal into `SystemExit`, and let nothing interrupt the tidying up."""

    def leave(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
        raise SystemExit

    for number in signals:
        signal.signal(number, leave)
