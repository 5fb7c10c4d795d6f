"""Comparing other models, or the team's own prompts, with today's on a route's own traffic."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.control import read_text
from gateway.cli.optimize import CALLS, RECORD, Budget
from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import progress, show
from gateway.config import Config
from gateway.config_loading import with_served_llms
from gateway.errors import CausewayError

if TYPE_CHECKING:
    from gateway.views.comparisons import ComparisonView

NOT_SHOWN_AS_GOOD = 3

commands = typer.Typer()


@commands.command(rich_help_panel="Learn")
@configured
def compare(
    config: Config,
    route: Route,
    model: Annotated[
        list[str] | None, typer.Option(metavar="M", help="Another model. It can be repeated.")
    ] = None,
    prompt_file: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A whole prompt. It can be repeated.")
    ] = None,
    queries: Annotated[
        int, typer.Option(metavar="N", min=8, max=10_000, help="The most that each one answers.")
    ] = 100,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 3 unless each is shown to be as good.")
    ] = False,
    budget: Budget = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where no gateway runs: a `base_url`.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Price it from a few calls, and stop.")
    ] = False,
    json: Json = False,
) -> None:
    """Quality, cost and latency on other models, or under a prompt of your own."""
    from gateway.cli.reports import comparisons as reports
    from gateway.learner import jobs
    from gateway.operations import comparisons
    from gateway.store.connect import is_served, open_to_learn
    from gateway.views.comparisons import comparison_view

    prompts = {str(file): read_text(file) for file in prompt_file or ()}
    config = with_served_llms(config) if is_served(config) else config
    config = config.overlaid({"upstream": {"url": upstream}})
    options = {"queries": queries, "budget": budget, "optimize": not check, "start": False}
    with open_to_learn(config) as store:
        run = comparisons.request(store, config, route, model or (), prompts, None, **options)
        with progress("Waiting for the learner") as update:
            jobs.wait(store, config, run, lambda run: update(run.progress, 0, None))
        run, estimate = comparisons.priced(store, run.id)
        if estimate is None:
            raise CausewayError(f"the comparison failed: {run.error}")
        if dry_run:
            emit_json(estimate) if json else show(*reports.estimate(estimate))
            return
        run = comparisons.start(store, run.id)
        show(reports.starting(estimate), stderr=True)
        with progress("Waiting for the learner") as update:
            comparisons.finish(store, config, run, lambda run: update(run.progress, 0, None))
        view = comparison_view(store, run.id)
    _report(view, json=json)
    if check and not (view.report and view.report.passed):
        raise typer.Exit(NOT_SHOWN_AS_GOOD)


def _report(view: "ComparisonView", *, json: bool) -> None:
    from gateway.cli.reports.comparisons import comparison

    if json:
        record = {key: getattr(view.run, key) for key in RECORD + CALLS}
        emit_json(record | {"report": view.report, "worse": view.worse})
    elif not view.run.error:
        show(*comparison(view))
    if view.run.error:
        raise CausewayError(f"the comparison failed: {view.run.error}")
