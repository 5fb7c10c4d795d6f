"""Commands about routes: how they stand, one in full, and learning now."""

from typing import Annotated, Literal

import typer

from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import progress, show
from gateway.config import Config

commands = typer.Typer()
command = commands.command(rich_help_panel="Look")


@command
@configured
def status(
    config: Config,
    route: Annotated[str | None, typer.Option(metavar="NAME", help="Only this route.")] = None,
    json: Json = False,
) -> None:
    """Each route's state, lift and spend, and what it is waiting for."""
    from gateway.cli.reports import routes as reports
    from gateway.llm.ledger import Ledger
    from gateway.store.connect import open_store
    from gateway.store.journal import reserve
    from gateway.store.log.traffic import unknown_route
    from gateway.views.overview import recent_gaps
    from gateway.views.status import routes

    with open_store(config) as store:
        found, spend = routes(store, config, route), Ledger(store, config).spend()
        gaps = recent_gaps(store)
        if route is not None and not found:
            raise unknown_route(store, route)
    if json:
        emit_json({"routes": found, "spend": spend, "gaps": gaps})
    else:
        show(*reports.status(found, spend, gaps, config))
    if config.data.is_dir() and (warning := reserve.shortage(config.data)):
        show(warning, stderr=True)


@commands.command("show", rich_help_panel="Look")
@configured
def show_route(
    config: Config,
    route: Route,
    model: Annotated[str | None, typer.Option(help="Default: the most requested.")] = None,
    span: Annotated[
        Literal["1h", "24h", "7d", "30d"], typer.Option(help="How far back traffic counts.")
    ] = "7d",
    scorer: Annotated[str | None, typer.Option(help="Default: the one with most outcomes.")] = None,
    json: Json = False,
) -> None:
    """One route in full: outcomes, variants, the fit's report, decisions and runs."""
    from gateway.cli.reports import routes as reports
    from gateway.store.connect import open_store
    from gateway.views.route.page import route_view

    with open_store(config) as store:
        view = route_view(store, config, route, model=model, span=span, scorer=scorer)
    if json:
        emit_json(view)
    else:
        show(*reports.route(view))


@commands.command(rich_help_panel="Learn")
@configured
def learn(config: Config, route: Route, json: Json = False) -> None:
    """Run one learning cycle now, and wait for it. With no writer, fit on what is there."""
    from gateway.learner import jobs
    from gateway.store.connect import open_to_learn
    from gateway.views.figures import gist

    with open_to_learn(config) as store, progress("waiting for a learner") as update:
        done = jobs.learn(store, config, route, lambda run: update(run.progress, 0, None))
    if json:
        emit_json({"route": route, "runs": done})
    else:
        show(*map(gist, done))


@command
@configured
def upgrades(
    config: Config,
    run: Annotated[str | None, typer.Argument(help="A run's id, to see its candidates.")] = None,
    route: Annotated[str | None, typer.Option(metavar="NAME", help="Only this route's.")] = None,
    json: Json = False,
) -> None:
    """BudgetAPO's latest runs and the comparisons of models, or one run's report."""
    from gateway.cli.reports import comparisons
    from gateway.cli.reports import upgrades as reports
    from gateway.store.connect import open_store
    from gateway.store.learning import runs
    from gateway.views.comparisons import comparison_view, recent_comparisons
    from gateway.views.upgrades import (
        as_of_now,
        changes_without_a_run,
        recent_upgrades,
        upgrade_view,
    )

    with open_store(config) as store:
        if run and runs.load(store, run).kind == "compare":
            view = comparison_view(store, run)
            emit_json(view) if json else show(*comparisons.comparison(view))
            return
        compared = recent_comparisons(store, route)
        views = [upgrade_view(store, run)] if run else recent_upgrades(store, route)
        views = [as_of_now(store, config, each) for each in views]
        changes = changes_without_a_run(store, views, route)
    if json:
        emit_json(views[0] if run else views)
    elif run:
        show(*reports.upgrade(views[0]))
    else:
        show(*reports.upgrades(views, changes), *comparisons.listing(compared))
