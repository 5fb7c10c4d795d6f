"""The mock upstream and the gateways, each a process tree on loopback, pinned to one core."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.speed import workload

LOAD_CORE, GATEWAY_CORE = sorted(os.sched_getaffinity(0))[:2]

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off; keepalive_requests 100000000; client_body_temp_path body;
    server {{
        listen 127.0.0.1:{port};
        location / {{ default_type application/json; return 200 '{reply}'; }}
    }}
}}"""
TENSORZERO = """[gateway]
bind_address = "127.0.0.1:{port}"
disable_pseudonymous_usage_analytics = true
observability.enabled = false
[models.bench]
routing = ["mock"]
[models.bench.providers.mock]
type = "openai"
model_name = "bench"
api_base = "{upstream}"
api_key_location = "none"
"""
START_TENSORZERO = """import signal, tensorzero
gateway = tensorzero._start_http_gateway(config_file="tensorzero.toml", clickhouse_url=None,
    postgres_url=None, valkey_url=None, async_setup=False)
signal.pause()"""
LITELLM = """model_list:
  - model_name: bench
    litellm_params: {{model: openai/bench, api_base: "{upstream}", api_key: none}}
litellm_settings: {{telemetry: false}}
# On loopback, and like the others it checks no key.
general_settings: {{dangerously_permit_weak_or_unset_master_key: true}}
"""
OFFLINE = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_LOG": "ERROR",
    "TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1",
    "RUST_LOG": "error",
}


@dataclass
class Server:
    folder: Path
    process: psutil.Process
    port: int = 0
    path: str = "/v1/chat/completions"
    model: str = workload.MODEL
    start_seconds: float = 0.0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.path}"

    @property
    def base_url(self) -> str:
        return self.url.removesuffix("/chat/completions")

    def cpu_seconds(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in family)

    def rss_mib(self) -> float:
        return self.process.memory_info().rss / 2**20

    def command(self, *arguments: str) -> list[str]:
        """A `causeway` command on this gateway's data."""
        data = str(self.folder / "causeway-data")
        return [sys.executable, "-m", "gateway.cli", *arguments, "--data", data]

    def sql(self, query: str) -> list[dict[str, float]]:
        return json.loads(subprocess.check_output(self.command("sql", query, "--json")))

    def answers(self) -> bool:
        """Ready means that a completion has gone through."""
        body = {"model": self.model, "messages": [{"role": "user", "content": "Ready?"}]}
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(self.url, json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request):
                return True
        except OSError:
            return False


@contextmanager
def mock(folder: Path) -> Iterator[Server]:
    port = free_port()
    folder.mkdir(exist_ok=True)
    (folder / "nginx.conf").write_text(NGINX.format(port=port, reply=json.dumps(workload.REPLY)))
    command = ["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    with _running(command, folder, LOAD_CORE, port=port) as server:
        yield server


@contextmanager
def causeway(
    folder: Path,
    upstream: str,
    *flags: str,
    module: Sequence[str] = ("gateway.cli",),
    source: Path | None = None,
) -> Iterator[Server]:
    port = free_port()
    folder.mkdir(exist_ok=True)
    (folder / "causeway.toml").write_text(workload.CONFIG)
    command = [sys.executable, "-m", *module, "serve", "--upstream", upstream, *flags]
    if source:
        command = ["env", f"PYTHONPATH={source}", *command]
    with _running([*command, "--port", str(port)], folder, GATEWAY_CORE, port=port) as server:
        yield server


@contextmanager
def tensorzero(folder: Path, upstream: str, venv: Path) -> Iterator[Server]:
    folder.mkdir(exist_ok=True)
    (folder / "tensorzero.toml").write_text(TENSORZERO.format(port=free_port(), upstream=upstream))
    command = [str(venv / "bin/python"), "-c", START_TENSORZERO]
    where = {"path": "/openai/v1/chat/completions", "model": "tensorzero::model_name::bench"}
    with _running(command, folder, GATEWAY_CORE, **where) as server:
        yield server


@contextmanager
def litellm(folder: Path, upstream: str, venv: Path) -> Iterator[Server]:
    port = free_port()
    folder.mkdir(exist_ok=True)
    (folder / "litellm.yaml").write_text(LITELLM.format(upstream=upstream))
    command = [str(venv / "bin/litellm"), "--config", "litellm.yaml", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--num_workers", "1"]
    with _running(command, folder, GATEWAY_CORE, port=port) as server:
        yield server


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(command: Sequence[str], folder: Path, core: int, **where) -> Iterator[Server]:
    """A server that is given no port picks its own, which is read from its sockets."""
    started, log = time.perf_counter(), folder / "server.log"
    with log.open("w") as output:
        process = psutil.Popen(
            ["taskset", "-c", str(core), *command],
            cwd=folder,
            env=os.environ | OFFLINE,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        server = Server(folder, process, **where)
        while not (server.port and server.answers()):
            if process.poll() is not None or time.perf_counter() > started + 180:
                raise RuntimeError(f"{command[0]} didn't start:\n{log.read_text()[-2000:]}")
            time.sleep(0.01)
            server.port = server.port or _listening_port(process)
        server.start_seconds = time.perf_counter() - started
        yield server
    finally:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            process.terminate()
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _listening_port(process: psutil.Process) -> int:
    return next((c.laddr.port for c in process.net_connections() if c.status == "LISTEN"), 0)
