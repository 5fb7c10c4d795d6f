"""`causeway serve` in a process of its own, driven as a user would drive it."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request

import msgspec
import openai

from gateway.config_loading import load
from gateway.store.connect import open_store
from gateway.store.learning import experiments
from gateway.views import status


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, patience=120):
    """The first truthy value of `condition()`. The patience only keeps a failure from hanging."""
    started = time.monotonic()
    while not (value := condition()):
        assert time.monotonic() < started + patience, "the condition never held"
        time.sleep(min(0.1 + (time.monotonic() - started) / 20, 1))
    return value


class Gateway:
    """Runs in `folder`, with `config` as its causeway.toml and `flags` after `serve`."""

    def __init__(self, folder, upstream_url, config="", flags=(), env=None):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="sk-client", max_retries=0)
        self._flags = ["--upstream", upstream_url, "--port", str(self.port), *flags]
        self._env = os.environ | {"OPENAI_API_KEY": "sk-background"} | (env or {})
        self._log = folder / "gateway.log"
        (folder / "causeway.toml").write_text(config)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self.stop()
        self.client.close()
        if failure:
            print(self.log()[-8000:])

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "gateway.cli", "serve", *self._flags],
                cwd=self.folder,
                env=self._env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(self._ready)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(60)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def log(self):
        return self._log.read_text()

    def console(self):
        """The link that `serve` printed, which signs a browser in."""
        return re.findall(r"the console is at ([^\s\"]+)", self.log())[-1]

    def ask(self, query, system="You are a helpful assistant.", *, route=None, model="subject"):
        """The SDK's raw response: `.headers`, and `.parse()` for the completion."""
        return self.client.chat.completions.with_raw_response.create(
            model=model,
            messages=[{"role": "system", "content": system}, {"role": "user", "content": query}],
            extra_headers={"x-causeway-route": route} if route else {},
        )

    def feedback(self, **fields):
        return self.client.post("/feedback", body=fields, cast_to=object)

    def run(self, *arguments):
        """Run another `causeway` command on this gateway's data."""
        command = [sys.executable, "-m", "gateway.cli", *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, env=self._env, capture_output=True, text=True, timeout=1800
        )

    def json(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def sql(self, query):
        return self._look(lambda store, _: store.read_only(query))

    def routes(self):
        return self._look(status.routes)

    def status(self, route):
        return next((each for each in self.routes() if each["name"] == route), None)

    def rest(self):
        """Wait until the learner is idle or needs traffic. A flood of requests would starve it."""

        def wanted(store, _):
            busy = store.query("SELECT DISTINCT route FROM jobs WHERE finished_at IS NULL")
            known = (each for row in busy for each in experiments.find(store, row["route"]))
            return not busy or any(each.rollout.challenger for each in known)

        eventually(lambda: self._look(wanted), 300)

    def _look(self, read):
        """What a command would print as JSON, without the second that a process takes to start."""
        where = {"data": self.folder / "causeway-data", "store": self._env.get("CAUSEWAY_STORE")}
        config = load(self.folder / "causeway.toml", **where)
        with open_store(config) as store:
            return json.loads(msgspec.json.encode(read(store, config), enc_hook=str))

    def _ready(self):
        assert self.process.poll() is None, self.log()
        try:
            with urllib.request.urlopen(f"{self.url}/readyz"):
                return True
        except OSError:
            return False
