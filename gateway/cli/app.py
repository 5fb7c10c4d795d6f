"""The `causeway` command.

Each module beside this one holds a few commands and imports what they need inside them, so that
`causeway --help` costs little more than starting Python.
"""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from gateway.cli import (
    compare,
    control,
    data,
    files,
    optimize,
    problems,
    requests,
    serve,
    setup,
    status,
)
from gateway.cli.demo import command as demo
from gateway.cli.terminal import one_line
from gateway.errors import CausewayError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")
app.add_typer(demo.commands)
app.add_typer(setup.commands)
app.add_typer(serve.commands)
app.add_typer(status.commands)
app.add_typer(problems.commands)
app.add_typer(requests.commands)
app.add_typer(optimize.commands)
app.add_typer(compare.commands)
app.add_typer(control.commands)
app.add_typer(files.commands)
app.add_typer(data.commands)


@app.callback(invoke_without_command=True)
def causeway(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """An OpenAI-compatible gateway that learns better system prompts.

    Start with `causeway demo`, or with `causeway serve --upstream URL`.
    """
    if show_version:
        typer.echo(f"causeway {version('causeway')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. A user's mistake is one line on stderr."""
    try:
        return app(arguments, prog_name="causeway", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except CausewayError as error:
        return _fail(str(error), 1)
    except typer.Abort:
        return _fail("Stopped.", 1)


def _fail(message: str, code: int) -> int:
    typer.echo(f"causeway: {one_line(message)}", err=True)
    return code
