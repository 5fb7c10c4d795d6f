"""Running BudgetAPO by hand, and declaring a change of model."""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import facts, one_line, progress, show
from gateway.config import Config
from gateway.errors import CausewayError
from policies.budgetapo import MIN_BUDGET

if TYPE_CHECKING:
    from gateway.learner.upgrade.quote import Quote

commands = typer.Typer()
command = commands.command(rich_help_panel="Learn")

Model = Annotated[
    str | None,
    typer.Option("--model", metavar="M", help="The model. Default: the one that the route uses."),
]
Budget = Annotated[
    int | None,
    typer.Option(
        "--budget",
        metavar="N",
        min=MIN_BUDGET,
        max=100_000,
        help="The search's subject calls. Default: `learning.upgrade_budget`.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the calls and the price, and stop.")]
Reason = Annotated[
    str, typer.Option("--reason", metavar="TEXT", help="Kept in the route's record.")
]

RECORD = ("id", "route", "model", "kind", "status", "model_version", "error")
CALLS = ("subject_calls", "writer_calls", "judge_calls")


@command
@configured
def optimize(
    config: Config,
    route: Route,
    model: Model = None,
    budget: Budget = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Run BudgetAPO now. With `--model`, rehearse a switch on logged traffic."""
    from gateway.cli.reports import upgrades as reports
    from gateway.operations import rehearsal
    from gateway.store.connect import open_store
    from gateway.views.upgrades import upgrade_view

    with open_store(config) as store:
        if dry_run:
            quote = rehearsal.price(store, config, route, model, budget)
            (emit_json if json else _show_quote)(quote)
            return
        with progress("Waiting for the learner") as update:
            run = rehearsal.optimize(
                store, config, route, model, budget, lambda run: update(run.progress, 0, None)
            )
        view = upgrade_view(store, run.id)
    if json:
        emit_json({key: getattr(run, key) for key in RECORD + CALLS} | {"report": view.report})
    elif not run.error:
        show(*reports.upgrade(view))
    if run.error:
        raise CausewayError(run.error)


@command
@configured
def upgraded(
    config: Config, route: Route, model: Model = None, reason: Reason = "", json: Json = False
) -> None:
    """Declare that the model behind a route has changed, where its name doesn't show it."""
    from gateway.learner import survey
    from gateway.learner.upgrade import detection
    from gateway.store.connect import open_store

    why = "an operator declared it" + (f" ({one_line(reason)[:500]})" if reason else "")
    with open_store(config) as store:
        current = survey.current(store, config, route)
        run = detection.declare(store, config, route, model or current.model, why)
    if json:
        emit_json({key: getattr(run, key) for key in RECORD + CALLS})
    else:
        show(f"New conversations on {route} get the baseline. BudgetAPO is queued as {run.id}.")


def _show_quote(quote: "Quote") -> None:
    lines = [
        ("model", quote.model),
        ("queries", quote.queries),
        ("subject calls", f"at most {quote.search_calls} to search and {quote.test_calls} to test"),
        ("writer calls", f"about {quote.writer_calls}"),
        ("judge calls", f"about {quote.judge_calls}" if quote.judge_calls else None),
        ("price", "unknown" if quote.usd is None else f"about ${quote.usd:.2f}"),
        ("no price for", ", ".join(quote.unpriced)),
        ("free today", f"{quote.calls_free_today} calls"),
        ("still needs", quote.obstacle),
    ]
    show(facts(lines), "", "No call was made.")
