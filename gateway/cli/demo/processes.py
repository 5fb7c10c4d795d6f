"""The gateway that the demo starts, and stops again however it ends."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gateway.errors import CausewayError
from gateway.llm.http import fetch

START_SECONDS = 300.0
STOP_SECONDS = 20.0


@contextmanager
def gateway(folder: Path, settings: Mapping[str, str]) -> Iterator[str]:
    """`causeway serve`, with `settings` in place of any `CAUSEWAY_*` variables of the user's."""
    port, log = _free_port(), folder / "gateway.log"
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("CAUSEWAY_")}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "gateway.cli", "serve", "--port", str(port)],
            cwd=folder,
            env={**inherited, **settings},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS
        while fetch(f"{url}/readyz", timeout=5, direct=True).status != 200:
            if process.poll() is not None or time.monotonic() > deadline:
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise CausewayError(f"the gateway didn't start: {last or 'it is silent'}")
            time.sleep(0.2)
        yield url
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        process.kill()
        process.wait()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
