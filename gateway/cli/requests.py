"""Commands about logged requests: finding them, reading one, and rating it."""

from typing import Annotated, Literal

import typer

from gateway.cli.options import Json, configured, emit_json
from gateway.cli.terminal import show
from gateway.config import Config
from gateway.store.records import Ending

commands = typer.Typer()

TURNS_PRINTED = 1000
command = commands.command(rich_help_panel="Look")

Id = Annotated[
    str, typer.Argument(metavar="ID", help="Causeway's id, the reply's or the client's.")
]


@command
@configured
def requests(
    config: Config,
    text: Annotated[
        str, typer.Argument(help="Text in a query, reply, tool call, error or user id.")
    ] = "",
    route: Annotated[str, typer.Option(metavar="NAME", help="Only this route's.")] = "",
    variant: Annotated[str, typer.Option(metavar="ID", help="Only those sent with it.")] = "",
    conversation: Annotated[str, typer.Option(metavar="ID", help="Only its turns.")] = "",
    outcome: Annotated[
        Literal["good", "bad", "none"] | None, typer.Option(help="Good is 0.5 or more.")
    ] = None,
    ended: Annotated[
        Ending | None,
        typer.Option(
            metavar="HOW", help="Such as upstream_error or cut_off. `wrong` is any fault."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to list.")] = 20,
    json: Json = False,
) -> None:
    """Search the log, newest first."""
    from gateway.cli.reports import requests as reports
    from gateway.store.connect import open_store
    from gateway.store.log import filtering

    wanted = filtering.Filter(text, route, variant, conversation, ended, outcome)
    with open_store(config) as store:
        found = filtering.matching(store, wanted, limit).requests
    if json:
        emit_json(found)
    else:
        show(reports.requests(found) if found else "No request matches.")


@command
@configured
def request(config: Config, id: Id, json: Json = False) -> None:
    """One request: what was sent, what was changed and why, and its outcomes."""
    from gateway.cli.reports import requests as reports
    from gateway.store.connect import open_store
    from gateway.views.request import find, request_view
    from gateway.views.transcript import up_to

    with open_store(config) as store:
        view = request_view(store, id)
        turns = [] if json else up_to(store, find(store, id), TURNS_PRINTED)[0]
    if json:
        emit_json(view)
    else:
        show(*reports.request(view, turns))


@commands.command(rich_help_panel="Learn")
@configured
def rate(
    config: Config,
    id: Id,
    score: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    reference: Annotated[str, typer.Option(metavar="TEXT", help="The correct answer.")] = "",
    comment: Annotated[str, typer.Option(metavar="TEXT", help="Kept beside the reply.")] = "",
    json: Json = False,
) -> None:
    """Score a reply, or give its correct answer."""
    from gateway.operations import ratings
    from gateway.store.connect import open_store

    with open_store(config) as store:
        given = ratings.rate(store, config, id, score=score, reference=reference, comment=comment)
        caveat = ratings.caveat(store, given)
    if json:
        emit_json(given)
    else:
        show(f"Recorded feedback on {given.request_id}. {caveat}".strip())
