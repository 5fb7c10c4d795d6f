"""The team's own scorer: a Python function named as "module:function", or a webhook."""

import contextlib
import json
import logging
import pickle
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path
from typing import Any

from gateway.llm.http import fetch
from gateway.scoring import function
from gateway.scoring.answers import Answer

log = logging.getLogger(__name__)

TIMEOUT = 30.0
RETRY_SECONDS = 30.0
"""How long a function that failed to load is left alone."""


class Failed(Exception):
    """The team's code raised, died or ran out of time."""


class _Process:
    """One process of `function.py`. It ends when it is dropped."""

    def __init__(self, name: str) -> None:
        command = [sys.executable, "-P", "-m", function.__name__, name]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, _end, self._child)
        self.description = self._answer()

    def call(self, fields: dict[str, Any]) -> Any:
        assert self._child.stdin
        self._child.stdin.write(pickle.dumps((TIMEOUT, fields)))
        self._child.stdin.flush()
        return self._answer()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def _answer(self) -> Any:
        assert self._child.stdout
        try:
            error, result = pickle.load(self._child.stdout)
        except EOFError:
            late = self._child.wait() == -signal.SIGALRM
            raise Failed("it ran out of time" if late else "its process died") from None
        if error:
            raise Failed(error)
        return result


class Function:
    """A function as its files were when it was loaded, with a process for each call under way."""

    def __init__(self, name: str) -> None:
        self._name, self._loaded_at = name, time.monotonic()
        self._idle: list[_Process] = []
        self._files: dict[str, int] = {}
        self.needs_reference, self.digest, self.fault = False, "", ""
        try:
            self.needs_reference, self.digest, self._files = _Process(name).description
        except Failed as error:
            self.fault = f"can't load the scorer {name}: {error}"

    @property
    def outdated(self) -> bool:
        if self.fault:
            return time.monotonic() > self._loaded_at + RETRY_SECONDS
        with contextlib.suppress(OSError):
            return any(Path(file).stat().st_mtime_ns != at for file, at in self._files.items())
        return True

    def __call__(self, fields: dict[str, Any]) -> Any:
        if self.fault:
            raise Failed(self.fault)
        try:
            process = self._idle.pop()
        except IndexError:
            process = _Process(self._name)
        try:
            return process.call(fields)
        finally:
            if process.alive:
                self._idle.append(process)


_loaded: dict[str, Function] = {}


def is_webhook(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def is_function(name: str) -> bool:
    return ":" in name and not is_webhook(name)


def load(name: str) -> Function:
    """The function as its files are now, from the working directory if it isn't installed."""
    if name not in _loaded or _loaded[name].outdated:
        _loaded[name] = Function(name)
    return _loaded[name]


def score(name: str, answer: Answer) -> tuple[float | None, str]:
    """The outcome and the reason for it, if one was given.

    This is the fail-open boundary round the team's code: whatever goes wrong is a missing outcome.
    """
    fields = {key: getattr(answer, key) for key in function.FIELDS}
    try:
        return function.outcome(_post(name, fields) if is_webhook(name) else load(name)(fields))
    except Exception as error:  # noqa: BLE001
        log.warning("the %s gave no outcome: %r", "webhook" if is_webhook(name) else name, error)
        return None, ""


def _post(url: str, fields: dict[str, Any]) -> object:
    response = fetch(url, json.dumps(fields).encode(), timeout=TIMEOUT)
    if response.status != 200:
        raise Failed(f"status {response.status}: {response.complaint}")
    return json.loads(response.body)


def _end(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), child:
        child.kill()
