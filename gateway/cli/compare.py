"""Comparing other models with today's, on a route's own traffic."""

from typing import Annotated, Any

import typer

from gateway.cli.optimize import CALLS, RECORD, Budget, DryRun
from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import progress, show
from gateway.config import Config, with_served_llms
from gateway.errors import CausewayError

commands = typer.Typer()


@commands.command(rich_help_panel="Learn")
@configured
def compare(
    config: Config,
    route: Route,
    model: Annotated[list[str], typer.Option(metavar="M", help="A candidate. It can be repeated.")],
    queries: Annotated[
        int, typer.Option(metavar="N", min=8, max=2000, help="The most that each model answers.")
    ] = 100,
    budget: Budget = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where no gateway runs: a `base_url`.")
    ] = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Quality, cost and latency on other models, with your prompt and with an optimized one."""
    from gateway.cli.reports import comparisons as reports
    from gateway.operations import rehearsal
    from gateway.store.connect import is_served, open_store
    from gateway.views.comparisons import comparison_view

    config = with_served_llms(config) if is_served(config) else config
    config = config.overlaid({"upstream": {"url": upstream}})
    size: dict[str, Any] = {"queries": queries, "budget": budget}
    with open_store(config) as store:
        if dry_run:
            found = rehearsal.price_comparison(store, config, route, model, **size)
            emit_json(found) if json else show(*reports.estimate(found))
            return
        run = rehearsal.compare(store, config, route, model, **size)
        with progress("Waiting for the learner") as update:
            run = rehearsal.finish_comparison(
                store, config, run, lambda r: update(r.progress, 0, None)
            )
        view = comparison_view(store, run.id)
    if json:
        record = {key: getattr(run, key) for key in RECORD + CALLS}
        emit_json(record | {"report": view.report, "worse": view.worse})
    elif not run.error:
        show(*reports.comparison(view))
    if run.error:
        raise CausewayError(f"the comparison failed: {run.error}")
