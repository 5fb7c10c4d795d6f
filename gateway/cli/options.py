"""What every command shares: where its configuration comes from, and `--json`."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from gateway.config import Config
from gateway.config_loading import load, load_as_served

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Route = Annotated[str, typer.Option("--route", metavar="NAME", help="The route's name.")]
Loader = Callable[..., Config]


def _shared(name: str, kind: Any, flag: str, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Where")
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


_SHARED = (
    _shared("_data", Path, "--data", "DIR", "The data folder. Default: ./causeway-data"),
    _shared("_file", Path, "--config", "FILE", "Default: ./causeway.toml, if present."),
    _shared(
        "_store",
        str,
        "--store",
        "URL",
        "postgresql://... Default: DuckDB in the data folder.",
    ),
)


def configured(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--data`, `--config` and `--store`, and pass it the result as `config`.

    A command whose own flags override settings takes `load: Loader` instead, and calls it with
    those overrides.
    """
    signature = inspect.signature(command, eval_str=True)

    @functools.wraps(command)
    def wrapper(*, _data: Path | None, _file: Path | None, _store: str | None, **own: Any) -> None:
        flags = {"data": _data, "store": _store}
        given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
        if "load" in signature.parameters:
            command(load=functools.partial(load, _file, **given), **own)
        else:
            command(config=load_as_served(_file, **given), **own)

    own = [p for p in signature.parameters.values() if p.name not in ("config", "load")]
    wrapper.__signature__ = signature.replace(parameters=[*own, *_SHARED])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in [*own, *_SHARED]}
    return wrapper


def emit_json(value: object) -> None:
    """Print one JSON value. A type that JSON lacks is printed as its text."""
    encoded = msgspec.json.encode(value, enc_hook=str)
    sys.stdout.write(msgspec.json.format(encoded, indent=2).decode() + "\n")
