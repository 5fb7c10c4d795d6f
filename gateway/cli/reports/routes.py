"""The table of routes, and one route in full."""

import shlex
import time
from collections.abc import Iterator, Sequence

from msgspec import structs
from rich.padding import Padding
from rich.text import Text

from gateway.cli.reports.changes import marked
from gateway.cli.terminal import Lines, facts, heading, one_line, plain, table
from gateway.config import Config
from gateway.llm import prices, retirement
from gateway.llm.ledger import Spend
from gateway.store.journal.appending import Gap
from gateway.views.figures import (
    UNKNOWN,
    ago,
    count,
    counted,
    dollars,
    gist,
    moment,
    percent,
    points,
    score,
    scorer,
    signed,
)
from gateway.views.route.page import RouteView
from gateway.views.route.timeline import Average
from gateway.views.route.variants import Node
from gateway.views.standing import Standing
from gateway.views.status import RouteStatus
from policies.rollout.estimates import Lift
from policies.variants.tree import BASELINE, Variant
from reward.report import Interval


def status(
    routes: Sequence[RouteStatus], spend: Spend, gaps: Sequence[Gap], config: Config
) -> Lines:
    if not routes:
        where = "the store" if config.store else config.data.resolve()
        yield f"No request has come through yet: {where} is empty."
        yield "Start `causeway serve --upstream URL`, and set"
        yield f"your application's base_url to http://127.0.0.1:{config.server.port}/v1"
        return
    yield table(
        ("Route", "State", "Lift, in points", "Requests", "Outcomes", "Calls today"),
        [
            (
                r.name,
                _state(r),
                _lift(r.rollout),
                *map(count, (r.requests, r.outcomes, r.spend.calls)),
            )
            for r in routes
        ],
    )
    yield ""
    for each in routes:
        if each.rollout and (each.variants or each.rollout.serving):
            yield f"{one_line(each.name)}: {each.rollout.summary}"
        yield from (f"{one_line(each.name)}: {note}" for note in _notes(each))
    for role, ending in retirement.of_roles(config).items():
        yield f"The {role} {ending.sentence(time.time())}"
    for gap in gaps:
        lost = counted(gap.records, "record")
        yield plain(f"The log lacks {lost} from {moment(gap.started_at)}: {gap.cause}", "yellow")
    yield (
        f"Today: {spend.calls:,} of {spend.daily_calls:,} background calls, and "
        f"{dollars(spend.usd)} of {dollars(spend.daily_usd)}"
        + (f" ({spend.unpriced_calls:,} with no known price)." if spend.unpriced_calls else ".")
    )
    for model in spend.unpriced_models:
        yield plain(f"{prices.if_unpriced(model)}. {prices.how_to_state(model)}", "yellow")


def _state(route: RouteStatus) -> Text:
    if route.rollout and route.rollout.paused:
        return plain(f"{route.state}, paused", "yellow")
    colours = {"serving": "green", "testing": "blue", "learning": "yellow", "observing": ""}
    return plain(route.state, colours[route.state])


def _lift(rollout: Standing | None) -> str:
    if not (rollout and (rollout.lift or rollout.test)):
        return UNKNOWN
    lift = _estimate(rollout.lift) if rollout.lift else f"{_estimate(rollout.test)} so far"
    return f"{lift}, by {rollout.scored_by} alone" if rollout.judge_alone else lift


def _test(rollout: Standing | None) -> str | None:
    if not (rollout and rollout.test):
        return None
    return _estimate(rollout.test) if rollout.lift else _lift(rollout)


def _costs(rollout: Standing | None) -> str | None:
    if rollout is None or rollout.why_no_cost:
        return rollout.why_no_cost if rollout else None
    costs = structs.asdict(rollout.usd_per_1000)
    return ", ".join(f"{dollars(usd)} {arm}" for arm, usd in costs.items() if usd) or None


def _estimate(value: Lift | Interval | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{points(value.estimate)} ({points(value.low)} to {points(value.high)})"


def _notes(route: RouteStatus) -> Iterator[str]:
    yield from route.rollout.warnings if route.rollout else ()
    if route.retirement:
        yield route.retirement
    if route.scoring:
        yield route.scoring
    if route.missed.share:
        yield route.missed.sentence
    if route.reactions.decide:
        yield route.reactions.sentence
    if route.spend.calls and route.application_usd:
        ours, theirs = dollars(route.spend.usd), dollars(route.application_usd)
        yield f"learning has cost {ours} today, beside the application's own {theirs}"
    if route.doing:
        yield f"now {route.doing}"
    if route.waiting_for:
        yield f"waiting for {route.waiting_for}"


def route(view: RouteView) -> Lines:
    rollout, status = view.rollout, view.status
    yield plain(status.name, "bold")
    yield facts(
        [
            ("State", _state(status)),
            ("Mode", view.mode),
            ("Model", status.model_version or view.model),
            ("Other models", ", ".join(model for model in view.models if model != view.model)),
            ("Users get", rollout.now.summary if rollout else None),
            ("Last changed", moment(view.serving.since) if view.serving.since else None),
            ("Lift, in points", _lift(rollout) if rollout and rollout.lift else None),
            ("Test so far", _test(rollout)),
            ("By people", _estimate(rollout.rated) if rollout and rollout.rated else None),
            ("1,000 requests", _costs(rollout)),
            ("Agreement", view.agreement),
            *(("Note", note) for note in _notes(status)),
        ]
    )
    if view.timeline.groups:
        by = scorer(view.timeline.scorer or "")
        yield heading(f"Outcomes by {by}, since {moment(view.timeline.start)}")
        rows = [(name, *_trend(averages)) for name, averages in view.timeline.groups.items()]
        yield table(("Traffic", "Outcomes", "Mean", "Over time"), rows)
    yield heading("Baseline")
    yield view.baseline or "(none)"
    if view.variants:
        yield heading("Variants")
    for node in view.variants:
        yield from _variant(node, view)
    yield from _fit(view)
    yield from _history(view)


def _trend(averages: Sequence[Average]) -> tuple[str, str, str]:
    size = sum(average.outcomes for average in averages)
    mean = sum(average.mean * average.outcomes for average in averages) / size
    return count(size), score(mean), "".join("▁▂▃▄▅▆▇█"[round(7 * a.mean)] for a in averages)


def _variant(node: Node, view: RouteView) -> Lines:
    variant, indent = node.variant, 2 * min(node.depth, 8)
    effect = "not fitted" if node.effect is None else f"effect {points(node.effect)}"
    tokens = f"{'' if node.tokens_measured else 'about '}{signed(node.extra_tokens)} tokens"
    status = "pinned" if view.rollout and view.rollout.pinned == variant.id else variant.status
    share = (
        f"share {percent(view.serving.share(variant.id))} now, {percent(node.share or 0)} lately"
    )
    about = f"  {status}, {effect}, {share}, {tokens}"
    yield Text.assemble(" " * indent, plain(variant.id, "bold"), plain(about, "dim"))
    if variant.doubt and variant.status == "held":
        why = f"It waits for approval, since {variant.doubt.reason}."
        yield Padding.indent(plain(why, "yellow"), indent + 2)
    if variant.status in ("pending", "held"):
        command = f"causeway approve {variant.id} --route {shlex.quote(view.status.name)}"
        yield Padding.indent(plain(f"To let it be tried: {command}", "yellow"), indent + 2)
    if review := node.review:
        lines = [review.passed, *(f"From {e.request_id}: {e.cause}" for e in review.episodes)]
        for verb, step in (("Mends", review.mended), ("Breaks", review.broken)):
            if step:
                lines += f"{verb}: {step.query}", f"Before: {step.before}", f"After: {step.after}"
        yield from (Padding.indent(plain(one_line(line)[:300]), indent + 2) for line in lines)
    change = plain(variant.text, "green") if variant.kind == "append" else None
    yield Padding.indent(change or marked(view.baseline, node.prompt), indent + 2)


def _fit(view: RouteView) -> Lines:
    if view.choosing and view.choosing.report.segments:
        yield heading(f"Which queries get which variant, in release {view.choosing.release}")
        yield table(
            ("Variant", "Queries", "Effect", "Telling words"),
            [
                (
                    _sent(pick),
                    percent(s.share),
                    UNKNOWN if pick and pick.barred else points(s.effect),
                    ", ".join(s.words),
                )
                for s, pick in zip(view.choosing.report.segments, view.choosing.picks, strict=True)
            ],
        )
    if view.latest_fit:
        report = view.latest_fit.report
        yield heading(f"The latest fit, release {view.latest_fit.release}")
        yield facts(
            [
                ("Estimator", f"{report.estimator}, on {counted(report.rows, 'triplet')}"),
                ("Over the baseline", _estimate(report.lift)),
                ("Over the best prompt", _estimate(report.lift_over_best)),
                (
                    "Kendall's tau-b",
                    f"{score(report.tau)}; non-causal {score(report.tau_non_causal)}",
                ),
                *(("Warning", warning) for warning in report.warnings),
            ]
        )


def _sent(pick: Variant | None) -> str:
    if pick and pick.barred:
        return f"{BASELINE}, as {pick.id} is {pick.status}"
    return pick.id if pick else BASELINE


def _history(view: RouteView) -> Lines:
    if view.events:
        yield heading("Decisions")
        yield facts((ago(event.created_at), event.reason) for event in view.events)
    if view.runs:
        yield heading("Runs")
        yield facts((ago(r.created_at), f"{r.kind}, {r.status}. {gist(r)}") for r in view.runs)
