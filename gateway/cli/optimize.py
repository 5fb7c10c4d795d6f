"""Running BudgetAPO by hand, and declaring a change of model."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gateway.cli.files import Columns, Encoding, Sheet, SkipBad, check_founding
from gateway.cli.options import Json, Route, configured, emit_json
from gateway.cli.terminal import facts, one_line, progress, show
from gateway.config import Config
from gateway.config_loading import with_served_llms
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
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Queries with their right answers.")
    ] = None,
    *,
    baseline: Annotated[
        str | None, typer.Option(metavar="TEXT", help="With FILE: today's system prompt.")
    ] = None,
    baseline_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same, from a file.")
    ] = None,
    model: Model = None,
    budget: Budget = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where no gateway runs: a `base_url`.")
    ] = None,
    writer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Default with FILE: the one set, else M.")
    ] = None,
    examples: Annotated[
        bool, typer.Option("--examples", help="Also try FILE's nearest rows as examples.")
    ] = False,
    template: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The user's message, with {{column}} in it.")
    ] = None,
    template_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same, from a file.")
    ] = None,
    schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The reply's JSON Schema.")
    ] = None,
    score: Annotated[
        str | None, typer.Option(metavar="NAME", help="The scorer. Default: picked from FILE.")
    ] = None,
    lists: Annotated[
        Literal["any", "all", "ordered"] | None,
        typer.Option(help="Which items of a listed reference a reply must give."),
    ] = None,
    columns: Columns = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    skip_bad: SkipBad = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Find a better prompt now, from FILE or from logged traffic.

    On traffic, `--model` rehearses a switch.
    """
    from gateway.cli import labelled
    from gateway.cli.reports import upgrades as reports
    from gateway.files.labelled import read_labelled
    from gateway.files.tables import InputFile
    from gateway.operations import control, rehearsal
    from gateway.store.connect import is_served, open_to_learn
    from gateway.views.upgrades import upgrade_view

    baseline = labelled.given("--baseline", baseline, baseline_file)
    task = labelled.task(labelled.given("--template", template, template_file), schema, lists)
    reading = None
    if file:
        check_founding(route, baseline)
        reading = read_labelled(InputFile(file, columns or (), encoding, sheet), task)
        reading.accepted(skip_bad=skip_bad)
    elif baseline is not None or any((examples, columns, score, *task)):
        raise CausewayError("a baseline, template, schema, scorer or column goes with a FILE")
    config = with_served_llms(config) if is_served(config) else config
    writer = writer or (model if file and not config.writer.model else None)
    settings: dict[str, object] = {"writer": {"model": writer}} if writer else {}
    extra: dict[str, object] = {"settings": settings}
    with (
        open_to_learn(config) as store,
        control.undone(store, route) if dry_run and file else nullcontext(),
    ):
        if reading:
            by = labelled.scoring(config, route, reading, score)
            labelled.found(store, config, route, model, baseline, reading, by)
            settings["routes"] = {route: {"score": by.score}}
            extra |= {"whole": True, "picked": by.picked}
            extra["examples"] = labelled.as_examples(store, reading) if examples else None
        config = config.overlaid(settings | {"upstream": {"url": upstream}})
        if dry_run:
            quote = rehearsal.price(store, config, route, model, budget)
            (emit_json if json else _show_quote)(quote)
            return
        with progress("Waiting for the learner") as update:
            run = rehearsal.optimize(
                store, config, route, model, budget, lambda r: update(r.progress, 0, None), extra
            )
        view = upgrade_view(store, run.id)
    if json:
        record = {key: getattr(run, key) for key in RECORD + CALLS}
        emit_json(record | {"report": view.report, "fixed": view.fixed, "broken": view.broken})
    elif not run.error:
        show(*reports.upgrade(view))
        if file and view.report and view.report.verdict == "admitted":
            which = shlex.join(["--route", route, "--model", run.model])
            show(f"`causeway export {which} --best-prompt` prints the prompt.")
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
    from gateway.store.connect import open_to_learn

    why = "an operator declared it" + (f" ({one_line(reason)[:500]})" if reason else "")
    with open_to_learn(config) as store:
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
