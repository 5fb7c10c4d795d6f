"""The `compare` job: today's model and each candidate answer the same unseen queries."""

import random
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from gateway.errors import CausewayError
from gateway.experiments import releases
from gateway.learner.comparison import measures
from gateway.learner.comparison.planning import Plan, unseen
from gateway.learner.comparison.report import ComparisonReport, Entry, Finding, Measure, recommend
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replay, Replayer
from gateway.learner.upgrade.report import UpgradeReport
from gateway.llm import prices
from gateway.llm.client import BudgetSpent, Unreachable
from gateway.store.learning import events, experiments, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from policies.search.comparison import difference
from policies.variants.tree import Variant

BATCH = 12
WORSE_KEPT = 50


class Checkpoint(Struct):
    measure: Measure
    cases: list[str]
    verdicts: measures.Verdicts = {}


@dataclass
class Contender:
    entry: Entry
    replayer: Replayer
    pick: Callable[[str], Variant | None]
    replays: dict[str, Replay] = field(default_factory=dict)
    """By case."""


def run(job: Job) -> ComparisonReport:
    """Its rehearsals were queued ahead of it, and a route's jobs run in order."""
    plan, source = msgspec.convert(job.run.params, Plan), job.experiment()
    if (saved := msgspec.convert(job.run.checkpoint, Checkpoint | None)) is None:
        job.checkpoint(saved := _draw(job, source, plan))
    notes = list[str]()
    contenders = list(_contenders(job, source, plan, saved.measure == "quality", notes))
    cases = contenders[0].replayer.recall(saved.cases)
    yardstick = measures.Yardstick(job, saved.measure, cases, saved.verdicts)
    try:
        _play(job, contenders, list(cases.values()), yardstick, saved)
    except BudgetSpent as reason:
        if not any(each.replays for each in contenders[1:]):
            raise
        notes.append(f"It ended early: {reason}.")

    monthly = versions.requests_per_month(job.store, source.route, source.model, time.time())
    for contender in contenders:
        _account(job, contender, monthly)
        _score(contender, contenders, yardstick, saved.measure)
    entries = [contender.entry for contender in contenders]
    notes += _unpriced(job, entries)
    conclusion, model = recommend(saved.measure, entries)
    events.record(job.store, source.route, source.model, "compared", conclusion)
    queries = max(len(contender.replays) for contender in contenders)
    usd = versions.cost(job.store, [job.run.id, *plan.searches.values()])
    method = measures.method(job, saved.measure)
    found = saved.measure, method, queries, monthly, entries, conclusion, model
    return ComparisonReport(*found, notes, usd, source.template.text)


def _draw(job: Job, source: Experiment, plan: Plan) -> Checkpoint:
    measure, cases = measures.choose(job, source, plan.models[0])
    ids = [case.id for case in unseen(cases, source, searched=bool(plan.searches))]
    if not ids:
        lack = Replayer(job, source, plan.models[0], scored=False).obstacle()
        raise CausewayError(f"it needs {lack or 'more distinct queries: none is unseen'}")
    return Checkpoint(measure, random.Random(job.run.id).sample(ids, min(len(ids), plan.queries)))


def _contenders(
    job: Job, source: Experiment, plan: Plan, scored: bool, notes: list[str]
) -> Iterator[Contender]:
    today = Replayer(job, source, scored=scored)
    yield Contender(Entry(model=source.model, prompt="served"), today, _as_served(job, source))
    for model in plan.models:
        replayer = Replayer(job, source, model, scored=scored)
        yield Contender(Entry(model=model, prompt="client"), replayer, lambda _: None)
        if winner := model in plan.searches and _winner(job, plan, model, notes):
            text = winner.render(source.template.text)
            entry = Entry(model=model, prompt="optimized", variant=winner.id, text=text)
            yield Contender(entry, replayer, _always(winner))
    if plan.unsearched:
        notes.append(f"No prompt was optimized, as that needs {plan.unsearched}.")


def _as_served(job: Job, source: Experiment) -> Callable[[str], Variant | None]:
    rollout = source.rollout
    if rollout.pinned or not rollout.serving:
        return _always(source.tree.variants.get(rollout.pinned or ""))
    release = experiments.load_release(job.store, source.route, rollout.serving)
    return releases.as_sent(source, release)


def _always(variant: Variant | None) -> Callable[[str], Variant | None]:
    return lambda _: variant


def _winner(job: Job, plan: Plan, model: str, notes: list[str]) -> Variant | None:
    search = runs.load(job.store, plan.searches[model])
    report = msgspec.convert(search.result, UpgradeReport | None)
    if search.error and model in plan.new_models:
        versions.discard_rehearsal(job.store, search.route, model)
    if search.error or report is None or report.verdict == "nothing_better":
        notes.append(f"For {model}: {report.conclusion if report else search.error}")
        return None
    kept = next(candidate.variant for candidate in report.candidates if candidate.kept)
    return experiments.load(job.store, search.route, model).tree.variants.get(kept)


def _play(
    job: Job,
    contenders: Sequence[Contender],
    cases: Sequence[Case],
    yardstick: measures.Yardstick,
    saved: Checkpoint,
) -> None:
    """All take each batch in turn, so that a run which the cap ends early is still paired."""
    for start in range(0, len(cases), BATCH):
        job.progress(f"comparing models ({start} of {len(cases)} queries)")
        for contender in (each for each in contenders if not each.entry.error):
            batch = [(case, contender.pick(case.query)) for case in cases[start : start + BATCH]]
            try:
                done = contender.replayer.run(batch, purpose="compare", key=job.run.id)
            except Unreachable as error:
                contender.entry.error = str(error)
                continue
            contender.replays |= {replay.case_id: replay for replay in done}
            if contender is not contenders[0]:
                yardstick.take(done)
        job.checkpoint(saved)


def _account(job: Job, contender: Contender, monthly: float) -> None:
    """What its replies cost and took, and what was rejected."""
    entry, replays = contender.entry, list(contender.replays.values())
    answered = [replay for replay in replays if not replay.error]
    entry.replies, entry.failed_checks = len(answered), sum(bool(r.faulty) for r in answered)
    entry.unanswered = sum(bool(r.error and not r.rejections) for r in replays)
    rejected = defaultdict(list)
    for replay in replays:
        for change, message in replay.rejections.items():
            rejected[change, not replay.error].append(message)
    entry.findings = [Finding(c, said[0], len(said), made) for (c, made), said in rejected.items()]
    if not answered:
        entry.error = entry.error or next((r.error for r in replays), "it was never asked")
        return
    [(entry.model_version, _)] = Counter(r.model_version for r in answered).most_common(1)
    entry.latency_ms = statistics.median(replay.latency_ms or 0 for replay in answered)
    price = prices.of_subject(job.config, entry.model, entry.model_version)
    used = [(r.input_tokens, r.output_tokens or 0) for r in answered if r.input_tokens is not None]
    if price and used:
        usd = statistics.fmean(price.cost(*tokens) for tokens in used)
        entry.usd_per_1000, entry.usd_per_month = 1000 * usd, monthly * usd


def _score(
    contender: Contender,
    everyone: Sequence[Contender],
    yardstick: measures.Yardstick,
    measure: Measure,
) -> None:
    entry, today, replays = contender.entry, everyone[0], list(contender.replays.values())
    scores = [score for replay in replays if (score := yardstick.score(replay)) is not None]
    if contender is today:
        entry.score = (
            0.5 if measure == "preference" else statistics.fmean(scores) if scores else None
        )
        return
    if yardstick.goes_by_order(replays):
        entry.error = "the judge mostly went by the order of the replies, so it names no winner"
        return
    pairs = {
        r.case_id: p for r in replays if (p := yardstick.pair(today.replays.get(r.case_id), r))
    }
    if not pairs:
        entry.error = entry.error or today.entry.error or "none of its replies could be scored"
        return
    entry.difference = difference(list(pairs.values()), len(everyone) - 1)
    entry.score = entry.difference.candidate
    losses = sorted(
        (ours - theirs, case) for case, (theirs, ours) in pairs.items() if ours < theirs
    )
    entry.worse = [
        (today.replays[case].id if measure == "quality" else case, contender.replays[case].id, loss)
        for loss, case in losses[:WORSE_KEPT]
    ]


def _unpriced(job: Job, entries: Sequence[Entry]) -> list[str]:
    served = {each.model: each.model_version for each in entries if each.replies}
    return [
        f"{model} has no cost here. {prices.how_to_state(model)}"
        for model, version in served.items()
        if not prices.of_subject(job.config, model, version)
    ]
