"""The process in which the team's own scorer runs, so that its faults are its own.

It writes what it has loaded, and then answers one pickled call at a time. The kernel's alarm ends
it when a call takes too long, which works even on code that never lets another thread run.
"""

import ast
import hashlib
import inspect
import os
import pickle
import pkgutil
import signal
import sys
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, SupportsFloat

FIELDS = ("query", "reply", "reference", "baseline", "tool_calls", "finish_reason", "request")
IMPORT_SECONDS = 120
MAX_REASON_CHARS = 2000


def outcome(value: object) -> tuple[float | None, str]:
    """The outcome and the reason in what a scorer returned."""
    reason = None
    if isinstance(value, Mapping):
        value, reason = value["score"], value.get("reason")
    elif isinstance(value, tuple):
        value, reason = value
    if value is None:
        return None, ""
    if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
        raise ValueError(f"{value!r:.80} is not a number from 0 to 1")
    return float(value), str(reason or "")[:MAX_REASON_CHARS]


def serve(name: str) -> None:
    """Each message that it writes is an error or None, and a result."""
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # The team's code may print.

    def answer(seconds: float, step: Callable[..., object], *given: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            message = pickle.dumps((None, step(*given)))
        except Exception as error:  # noqa: BLE001 - the team's code may raise anything
            message = pickle.dumps((repr(error), None))
        signal.setitimer(signal.ITIMER_REAL, 0)
        answers.write(message)
        answers.flush()

    sys.path.append(str(Path.cwd()))
    answer(IMPORT_SECONDS, _describe, name)
    while calls.peek(1):
        seconds, fields = pickle.load(calls)
        answer(seconds, _call, name, fields)


def _describe(name: str) -> tuple[bool, str, dict[str, int]]:
    """Whether it needs a reference, a digest of its code, and when each of its files changed."""
    before = set(sys.modules)
    function = pkgutil.resolve_name(name)
    required = [
        key
        for key, each in inspect.signature(function).parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    if unknown := [key for key in required if key not in FIELDS]:
        raise TypeError(f"it takes {unknown[0]!r}; it may take {', '.join(FIELDS)}")
    files = _sources(name.partition(":")[0], set(sys.modules) - before)
    code = "".join(ast.dump(ast.parse(file.read_bytes())) for file in files)
    changed = {str(file): file.stat().st_mtime_ns for file in files}
    return "reference" in required, hashlib.sha256(code.encode()).hexdigest()[:8], changed


def _sources(module: str, imported: set[str]) -> list[Path]:
    """The files of the function's own package, and of whatever it imports that isn't installed."""
    installed = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]
    files = {name: getattr(sys.modules[name], "__file__", None) or "" for name in sorted(imported)}
    return [
        Path(file)
        for name, file in files.items()
        if file.endswith(".py") and Path(file).is_file()
        if name.split(".")[0] == module.split(".")[0] or not file.startswith(tuple(installed))
    ]


def _call(name: str, fields: dict[str, Any]) -> tuple[float | None, str]:
    function = pkgutil.resolve_name(name)
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return outcome(function(**{k: v for k, v in fields.items() if takes_all or k in parameters}))


if __name__ == "__main__":
    serve(sys.argv[1])
