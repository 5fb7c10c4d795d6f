"""The `compare` job: today's model and prompt, and each candidate, answer the same queries."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from gateway.learner.comparison import measures
from gateway.learner.comparison.advice import Advice
from gateway.learner.comparison.contenders import Contender, always, lineup
from gateway.learner.comparison.planning import Parameters, unseen
from gateway.learner.comparison.report import ComparisonReport, Finding, Measure, Scorecard
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case
from gateway.learner.upgrade.report import UpgradeReport
from gateway.llm import prices, retirement
from gateway.llm.client import BudgetSpent, Unreachable
from gateway.store.learning import events, experiments, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from policies.search.comparison import difference
from policies.variants.tree import Variant

BATCH = 12
WORSE_KEPT = 50
MOST_QUERIES = 10_000
"""That can be asked for. A log that wasn't read to its end is taken to have them."""


class Checkpoint(Struct):
    measure: Measure
    cases: list[str]
    spare: int = 0
    verdicts: measures.Verdicts = {}


def run(job: Job) -> ComparisonReport:
    """Its searches were queued ahead of it, and a route's jobs run in order."""
    setup, source = msgspec.convert(job.run.params, Parameters), job.experiment()
    if (saved := msgspec.convert(job.run.checkpoint, Checkpoint | None)) is None:
        job.checkpoint(saved := _draw(job, source, setup))
    notes = [f"Not every prompt was optimized, as that needs {setup.unsearched}."]
    notes *= bool(setup.unsearched)
    today, *others = lineup(job, source, setup, scored=saved.measure == "quality")
    others = list(_with_winners(job, source, setup, others, notes))
    cases = today.replayer.recall(saved.cases)
    yardstick = measures.Yardstick(job, saved.measure, cases, saved.verdicts)
    try:
        _play(job, setup, today, others, list(cases.values()), yardstick, saved)
    except (BudgetSpent, Unreachable) as reason:
        if not any(each.replays for each in others):
            raise
        notes.append(f"It ended early: {reason}.")
    if today.entry.prompt == "logged":
        notes.append(
            f"{source.model} no longer answers, so its logged replies stand for it. "
            "If mostly wrong ones were corrected, that flatters the candidates."
        )

    if today.replayer.in_hindsight:
        played = [case for case in cases.values() if case.id in today.replays]
        yardstick.weights = measures.weights(job, played)
    monthly = versions.requests_per_month(job.store, source.route, source.model, time.time())
    for contender in (today, *others):
        _account(job, source, contender, monthly)
        _score(contender, today, len(others), yardstick)
    entries = [each.entry for each in (today, *others)]
    advice = Advice(
        saved.measure, entries[0], entries[1:], saved.spare, job.config.learning.explore
    )
    conclusion, model = advice.conclusion()
    if not setup.drafts:
        events.record(job.store, source.route, source.model, "compared", conclusion)
    return ComparisonReport(
        measure=saved.measure,
        method=measures.method(today.replayer, saved.measure, list(cases.values())),
        queries=max(len(each.replays) for each in others),
        requests_per_month=monthly,
        entries=entries,
        conclusion=conclusion,
        recommended=model,
        notes=notes + _unpriced(job, entries),
        usd=versions.cost(job.store, _runs(job, setup)),
        baseline=source.template.text,
        passed=advice.passed,
    )


def _draw(job: Job, source: Experiment, setup: Parameters) -> Checkpoint:
    measure, cases = measures.choose(job, source, setup)
    fresh = unseen(cases, source, setup.priced_by or job.run.id, searched=bool(setup.searches))
    ids = [case.id for case in fresh[: setup.queries]]
    judged = setup.priced_by and runs.load(job.store, setup.priced_by).checkpoint
    verdicts = msgspec.convert(judged or {}, measures.Verdicts)
    usable = MOST_QUERIES if len(cases) >= measures.looked_at(setup) else len(fresh)
    return Checkpoint(measure, ids, usable - len(ids), verdicts)


def _with_winners(
    job: Job,
    source: Experiment,
    setup: Parameters,
    contenders: Sequence[Contender],
    notes: list[str],
) -> Iterator[Contender]:
    for contender in contenders:
        yield contender
        model = contender.entry.model
        if winner := model in setup.searches and _winner(job, setup, model, notes):
            text = winner.render(source.template.text)
            entry = Scorecard(model=model, prompt="optimized", variant=winner.id, text=text)
            yield Contender(entry, contender.replayer, always(winner))


def _winner(job: Job, setup: Parameters, model: str, notes: list[str]) -> Variant | None:
    search = runs.load(job.store, setup.searches[model])
    report = msgspec.convert(search.result, UpgradeReport | None)
    if search.error and model in setup.new_models:
        versions.discard_rehearsal(job.store, search.route, model)
    if search.error or report is None or report.verdict == "nothing_better":
        notes.append(f"For {model}: {report.conclusion if report else search.error}")
        return None
    kept = next(candidate.variant for candidate in report.candidates if candidate.kept)
    return experiments.load(job.store, search.route, model).tree.variants.get(kept)


def _play(
    job: Job,
    setup: Parameters,
    today: Contender,
    others: Sequence[Contender],
    cases: Sequence[Case],
    yardstick: measures.Yardstick,
    saved: Checkpoint,
) -> None:
    """All take each batch in turn, so that a run which ends early is still paired."""
    key = setup.priced_by or job.run.id  # The replies that priced it are used again.
    for start in range(0, len(cases), BATCH):
        if not any(each.plays for each in others):
            return
        job.progress(f"comparing ({start} of {len(cases)} queries)")
        batch, spent = cases[start : start + BATCH], versions.cost(job.store, [key, job.run.id])
        if setup.most_usd and start and spent * (start + len(batch)) / start > setup.most_usd:
            raise BudgetSpent("more queries would have cost more than its quote")
        if today.plays and today.entry.prompt == "served":
            today.play(batch, key)
        if today.entry.prompt == "logged" or not today.answered:
            _use_the_log(today, batch)
        elif today.entry.error and yardstick.measure != "preference":
            error, today.entry.error = today.entry.error, None
            raise Unreachable(f"{today.entry.model} stopped answering: {error.rstrip('.')}")
        for contender in (each for each in others if each.plays):
            yardstick.take(contender.play(batch, key))
        job.checkpoint(saved)


def _use_the_log(today: Contender, cases: Sequence[Case]) -> None:
    if logged := today.replayer.as_logged(cases):
        today.entry.prompt, today.entry.error = "logged", None
        today.replays |= {replay.case_id: replay for replay in logged}


def _account(job: Job, source: Experiment, contender: Contender, monthly: float) -> None:
    """What its replies cost and took, what was rejected, and when its model ends."""
    entry, answered, replays = contender.entry, contender.answered, contender.replays.values()
    entry.replies, entry.failed_checks = len(answered), sum(bool(r.faulty) for r in answered)
    entry.unanswered = sum(bool(r.error and not r.rejections) for r in replays)
    rejected = defaultdict(list)
    for replay in replays:
        for change, message in replay.rejections.items():
            rejected[change, not replay.error].append(message)
    entry.findings = [Finding(c, said[0], len(said), made) for (c, made), said in rejected.items()]
    served = Counter(replay.model_version for replay in answered).most_common(1)
    known = source.model_version if entry.model == source.model else None
    entry.model_version = served[0][0] if served else known
    entry.ending = retirement.of_subject(job.config, entry.model, entry.model_version)
    if not answered:
        entry.error = entry.error or next((replay.error for replay in replays), None)
        return
    entry.latency_ms = statistics.median(replay.latency_ms or 0 for replay in answered)
    price = prices.of_subject(job.config, entry.model, entry.model_version)
    used = [(r.input_tokens, r.output_tokens or 0) for r in answered if r.input_tokens is not None]
    if price and used:
        usd = statistics.fmean(price.cost(*tokens) for tokens in used)
        entry.usd_per_1000, entry.usd_per_month = 1000 * usd, monthly * usd


def _score(
    contender: Contender, today: Contender, candidates: int, yardstick: measures.Yardstick
) -> None:
    entry, replays, measure = contender.entry, contender.answered, yardstick.measure
    if entry.unchanged:
        return
    if contender is today:
        scores = [score for replay in replays if (score := yardstick.score(replay)) is not None]
        mean = statistics.fmean(scores) if scores else None
        entry.score = 0.5 if measure == "preference" else mean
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
    gap = difference(list(pairs.values()), candidates)
    entry.score = gap.candidate
    if measure != "agreement" or gap.standing == "as_good":  # To differ is not to be worse.
        entry.difference = gap
    losses = sorted(
        (ours - theirs, case) for case, (theirs, ours) in pairs.items() if ours < theirs
    )
    entry.worse = [
        (today.replays[case].id if measure == "quality" else case, contender.replays[case].id, loss)
        for loss, case in losses[:WORSE_KEPT]
    ]


def _unpriced(job: Job, entries: Sequence[Scorecard]) -> list[str]:
    served = {each.model: each.model_version for each in entries if each.replies}
    return [
        f"{model} has no cost here. {prices.how_to_state(model)}"
        for model, version in served.items()
        if not prices.of_subject(job.config, model, version)
    ]


def _runs(job: Job, setup: Parameters) -> list[str]:
    """Every run whose calls were made for it."""
    searches = [runs.load(job.store, id) for id in setup.searches.values()]
    tests = (runs.annex_id(search, "admit") for search in searches)
    return [job.run.id, setup.priced_by or "", *setup.searches.values(), *tests]
