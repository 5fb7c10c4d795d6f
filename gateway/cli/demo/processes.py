"""The two servers that the demo starts, and stops again however it ends."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gateway.errors import CausewayError
from gateway.llm.http import fetch

START_SECONDS = 300.0
STOP_SECONDS = 20.0


def download(models: Sequence[str]) -> None:
    """Fetch the weights first, so that the wait has a progress bar and no request times out."""
    from huggingface_hub import snapshot_download

    for model in models:
        try:
            snapshot_download(
                model, allow_patterns=["*.safetensors", "*config.json", "token*.json"]
            )
        except OSError as error:
            raise CausewayError(f"can't download {model}: {error}") from error


def fastest_dtype() -> str:
    """The weights are bfloat16, which a CPU without instructions for it runs five times slower."""
    import torch

    cpu = torch.cpu.get_capabilities()
    native = torch.accelerator.is_available() or cpu.get("avx512_bf16") or cpu.get("bf16")
    return "auto" if native else "float32"


@contextmanager
def local_models(folder: Path, seed: int) -> Iterator[str]:
    """`transformers serve`, which loads each model on first use and keeps them side by side."""
    port = _free_port()
    command = ["-m", "transformers.cli.transformers", "serve", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--default-seed", str(seed), "--model-timeout", "3600"]
    command += ["--dtype", fastest_dtype()]
    url = f"http://127.0.0.1:{port}"
    # OpenMP's threads spin by default, which stalls generation while anything else wants a core.
    environment = {"OMP_WAIT_POLICY": "PASSIVE", "HF_HUB_DISABLE_UPDATE_CHECK": "1", **os.environ}
    with _server("transformers", command, folder, environment, f"{url}/health"):
        yield f"{url}/v1"


@contextmanager
def gateway(folder: Path, settings: Mapping[str, str]) -> Iterator[str]:
    """`causeway serve`, with `settings` in place of any `CAUSEWAY_*` variables of the user's."""
    port = _free_port()
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("CAUSEWAY_")}
    command = ["-m", "gateway.cli", "serve", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with _server("gateway", command, folder, {**inherited, **settings}, f"{url}/readyz"):
        yield url


@contextmanager
def _server(
    name: str, arguments: list[str], folder: Path, environment: Mapping[str, str], ready: str
) -> Iterator[None]:
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while fetch(ready, timeout=5, direct=True).status != 200:
            if process.poll() is not None or time.monotonic() > deadline:
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise CausewayError(f"the {name} server didn't start: {last or 'it is silent'}")
            time.sleep(0.2)
        yield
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
