"""`causeway demo`."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.terminal import show
from gateway.config import Config
from gateway.config_loading import load
from gateway.errors import CausewayError, MissingExtra

if TYPE_CHECKING:
    from gateway.cli.demo.stage import Cast

commands = typer.Typer()


def _option(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text)


@commands.command()
def demo(
    upstream: Annotated[
        str | None, _option("URL", "A provider. Default: SmolLM2, run here.")
    ] = None,
    model: Annotated[str | None, _option("NAME", "The application's model.")] = None,
    writer: Annotated[str | None, _option("NAME", "The model that writes variants.")] = None,
    next_model: Annotated[str | None, _option("NAME", "The model swapped in later.")] = None,
    seed: Annotated[int, typer.Option(help="Seeds the queries and the local writer.")] = 0,
    data: Annotated[Path | None, _option("DIR", "Keep the data, in this new folder.")] = None,
    config: Annotated[Path | None, _option("FILE", "Take the upstream and writer from it.")] = None,
    store: Annotated[str | None, _option("URL", "An empty PostgreSQL database.")] = None,
) -> None:
    """Run the whole loop on a real local model, with no key."""
    if find_spec("openai") is None:
        raise MissingExtra("the demo", "demo")
    import openai

    from gateway.cli.demo import local, stage, tour

    flags = {"upstream": {"url": upstream}, "writer": {"model": writer}}
    cast = _cast(
        load(config, **flags) if config or upstream else Config.model_validate({}),
        model,
        writer,
        next_model,
    )
    if cast.upstream is None:
        show("Fetching the models (4.4 GB, the first time only).")
        for name in sorted({cast.model, cast.writer, cast.next_model}):
            local.download(name)
        local.seed(seed)
    with stage.set_up(cast, data, store) as running:
        try:
            tour.Tour(running, seed).run()
        except openai.APIError as error:
            raise CausewayError(f"the application's request failed: {error.message}") from error
        if sys.stdin.isatty() and sys.stdout.isatty():
            show("", f"The console is at {running.console}")
            typer.prompt("Press Enter to stop", default="", show_default=False)


def _cast(config: Config, model: str | None, writer: str | None, next_model: str | None) -> "Cast":
    from gateway.cli.demo.stage import Cast
    from gateway.llm import endpoints

    url, writer = config.upstream.url, writer or config.writer.model
    if url and not (model and writer):
        raise CausewayError("on an upstream, the demo needs --model and --writer")
    model, writer = model or Cast.model, writer or Cast.writer
    if (next_model := next_model or (writer if url else Cast.next_model)) == model:
        raise CausewayError("the demo swaps models, so it needs another one: pass --next-model")
    key_env = url and endpoints.at(config.upstream).key_env
    return Cast(model, next_model, writer, url, key_env or "")
