"""`causeway problems`: what goes wrong on a route."""

from typing import Annotated

import typer

from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import show
from gateway.config import Config

commands = typer.Typer()


@commands.command(rich_help_panel="Look")
@configured
def problems(
    config: Config,
    route: Route,
    dismiss: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Spend nothing more on this problem.")
    ] = None,
    reopen: Annotated[list[str] | None, typer.Option(metavar="ID", help="Undo --dismiss.")] = None,
    json: Json = False,
) -> None:
    """What goes wrong, commonest first, and whether it has been fixed."""
    from gateway.cli.reports import problems as reports
    from gateway.operations import problems as operations
    from gateway.store.connect import open_store
    from gateway.views.problems import listed

    with open_store(config) as store:
        for ids, dismissed in ((dismiss, True), (reopen, False)):
            for id in ids or ():
                operations.dismiss(store, id, dismissed, "command")
        operations.refresh(store, config, route)
        found = listed(store, route)
    if json:
        emit_json({"route": route, "problems": found})
    else:
        show(*reports.listing(found))
