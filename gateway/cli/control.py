"""Commands that overrule the learner."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import show
from gateway.config import Config
from gateway.errors import CausewayError

if TYPE_CHECKING:
    from gateway.operations.control import Order

commands = typer.Typer()
command = commands.command(rich_help_panel="Control")

VariantId = Annotated[str, typer.Argument(metavar="VARIANT", help="The variant's id.")]
Reason = Annotated[
    str, typer.Option("--reason", metavar="TEXT", help="Kept in the route's record.")
]
Model = Annotated[
    str | None, typer.Option("--model", metavar="MODEL", help="Only under this requested model.")
]
LARGEST_FILE = 1_000_000


@command
@configured
def approve(
    config: Config,
    variant: VariantId,
    route: Route,
    model: Model = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Let a variant be tried. It must still win a live test to be served."""
    from gateway.operations import control

    _act(control.approve, config, route, variant, _order(reason, model), json=json)


@command
@configured
def reject(
    config: Config,
    variant: VariantId,
    route: Route,
    model: Model = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Never send a variant again, even to a running conversation."""
    from gateway.operations import control

    _act(control.reject, config, route, variant, _order(reason, model), json=json)


@command
@configured
def pin(
    config: Config,
    variant: VariantId,
    route: Route,
    model: Model = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Send one variant to all but the holdout, without a test."""
    from gateway.operations import control

    _act(control.pin, config, route, variant, _order(reason, model), json=json)


@command
@configured
def unpin(
    config: Config, route: Route, model: Model = None, reason: Reason = "", json: Json = False
) -> None:
    """Hand a pinned route back to the learner."""
    from gateway.operations import control

    _act(control.unpin, config, route, _order(reason, model), json=json)


@command
@configured
def rollback(
    config: Config,
    route: Route,
    to_baseline: Annotated[
        bool, typer.Option("--to-baseline", help="Skip the previous release.")
    ] = False,
    model: Model = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Go back one release, and end any test or pin."""
    from gateway.operations import control

    _act(control.rollback, config, route, _order(reason, model), to_baseline=to_baseline, json=json)


@command
@configured
def pause(config: Config, route: Route, reason: Reason = "", json: Json = False) -> None:
    """Send the baseline to everyone until `causeway resume`."""
    from gateway.operations import control

    _act(control.pause, config, route, _order(reason), json=json)


@command
@configured
def resume(config: Config, route: Route, reason: Reason = "", json: Json = False) -> None:
    """Go on from where `causeway pause` stopped."""
    from gateway.operations import control

    _act(control.resume, config, route, _order(reason), json=json)


@command
@configured
def mode(
    config: Config,
    mode: Annotated[
        Literal["observe", "review", "auto", "configured"],
        typer.Argument(help="`configured` drops the override."),
    ],
    route: Route,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Log only, ask for each variant's approval, or run by itself."""
    from gateway.operations import control

    _act(
        control.set_mode,
        config,
        route,
        None if mode == "configured" else mode,
        _order(reason),
        json=json,
    )


@command
@configured
def add_variant(
    config: Config,
    route: Route,
    text: Annotated[str | None, typer.Argument(help="Text to append, or a whole prompt.")] = None,
    file: Annotated[Path | None, typer.Option(help="A UTF-8 file that holds the text.")] = None,
    whole: Annotated[
        bool | None, typer.Option("--whole/--append", help="Default: whole if it is like yours.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Default: the most requested.")] = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Test a rule of your own, or an edited copy of your prompt, on live traffic."""
    from gateway.cli.reports.changes import marked
    from gateway.learner import survey
    from gateway.operations import control, drafting
    from gateway.store.connect import open_store

    if (text is None) == (file is None):
        raise CausewayError("give the variant as TEXT or with --file, and not both")
    text = read_text(file) if file else text or ""
    with open_store(config) as store:
        variant = control.add_variant(
            store, config, route, text, _order(reason, model), whole=whole
        )
        baseline = survey.current(store, config, route, model).template.text
    if json:
        emit_json(variant)
    else:
        show(drafting.reading(variant), "", marked(baseline, variant.render(baseline)))


def read_text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as source:
            text = source.read(LARGEST_FILE + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise CausewayError(f"can't read {file}: {error}") from None
    if len(text) > LARGEST_FILE:
        raise CausewayError(f"{file} has more than {LARGEST_FILE:,} characters")
    return text


def _order(reason: str, model: str | None = None) -> "Order":
    from gateway.operations.control import Order

    return Order(reason, "command", os.environ.get("USER", ""), model)


def _act(
    action: Callable[..., str], config: Config, route: str, *args: Any, json: bool, **options: Any
) -> None:
    from gateway.store.connect import open_store

    with open_store(config) as store:
        message = action(store, config, route, *args, **options)
    if json:
        emit_json({"route": route, "message": message})
    else:
        show(message)
