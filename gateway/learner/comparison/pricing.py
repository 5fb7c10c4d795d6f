"""The `price` job: a few of a comparison's own calls show what all of them will cost."""

from collections.abc import Sequence
from statistics import fmean

import msgspec
from msgspec.structs import replace

from gateway.errors import CausewayError
from gateway.experiments import prerequisites
from gateway.learner.comparison import measures, planning
from gateway.learner.comparison.contenders import Contender, lineup
from gateway.learner.comparison.planning import Estimate, Parameters
from gateway.learner.comparison.report import Measure
from gateway.learner.steps.admission import CASES
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.upgrade import preparation, quote
from gateway.llm import endpoints, prices
from gateway.llm.ledger import Ledger, Work
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from policies.search.admission import MAX_PAIRS

SAMPLE = 4
HEADROOM = 1.5  # for what so few replies don't show


def run(job: Job) -> Estimate:
    estimate = _estimate(job, msgspec.convert(job.run.params, Parameters), job.experiment())
    if job.run.params["start"]:
        planning.start(job.store, job.run, estimate)
    return estimate


def _estimate(job: Job, setup: Parameters, source: Experiment) -> Estimate:
    measure, cases = measures.choose(job, source, setup)
    wanted = setup.optimize and not setup.drafts
    unsearched = _search_obstacle(job, source, setup.models[0]) if wanted else None
    searching = wanted and not unsearched
    fresh = planning.unseen(cases, source, job.run.id, searched=searching)
    everyone = lineup(job, source, setup, scored=measure == "quality")
    playing = [each for each in everyone if each.plays]
    drawn = fresh[: setup.queries] if len(playing) > 1 else []
    replies = len(drawn) * len(playing)
    estimate = Estimate(
        route=source.route,
        models=setup.models,
        measure=measure,
        queries=len(drawn),
        subject_calls=replies,
        judge_calls=replies * measures.verdicts(measure, everyone[0].replayer),
        calls_free_today=Ledger(job.store, job.config).available(source.route, Work.URGENT),
        unsearched=unsearched,
    )
    if len(playing) == 1:
        return estimate
    if not drawn:
        lack = Replayer(job, source, setup.models[0], scored=False).obstacle()
        return replace(estimate, obstacle=lack or "more distinct queries: none is unseen")
    if estimate.calls > estimate.calls_free_today:
        return replace(
            estimate, obstacle=_room(estimate, estimate.calls_free_today / estimate.calls)
        )

    each = _sample(job, measure, playing, drawn)
    estimate = _priced(job, estimate, playing, len(drawn) * sum(each))
    for contender, usd in zip(playing[1:], each[1:], strict=True):
        if searching and not estimate.obstacle and not contender.entry.error:
            estimate = _with_search(job, source, setup, estimate, contender, usd, fresh)
    return estimate


def _sample(
    job: Job, measure: Measure, playing: Sequence[Contender], drawn: Sequence[Case]
) -> list[float]:
    """Play the first queries. Returns what one more would cost each contender, with its scoring."""
    job.progress("trying a few queries, for their price")
    sample = drawn[:SAMPLE]
    verdicts: measures.Verdicts = {}
    yardstick = measures.Yardstick(job, measure, {case.id: case for case in sample}, verdicts)
    for contender in playing:
        done = contender.play(sample, job.run.id)
        if contender is not playing[0]:
            yardstick.take(done)
    job.checkpoint(verdicts)  # for the comparison
    if all(each.entry.error for each in playing[1:]):
        raise CausewayError("; ".join({each.entry.error or "": None for each in playing[1:]}))
    own = [_usd(job, each) for each in playing]
    replies = sum(len(each.answered) for each in playing)
    scoring = max(versions.cost(job.store, [job.run.id]) - sum(own), 0) / max(replies, 1)
    ours, usual = (fmean(len(c.body) + len(c.baseline) for c in some) for some in (sample, drawn))
    scale = HEADROOM * max(1, usual / ours)
    answers = (max(len(each.answered), 1) for each in playing)
    return [scale * (usd / count + scoring) for usd, count in zip(own, answers, strict=True)]


def _usd(job: Job, contender: Contender) -> float:
    endpoint, total = endpoints.listed(job.config, contender.entry.model), 0.0
    for replay in contender.answered:
        if price := prices.charged(job.config, endpoint, replay.model_version):
            total += price.cost(replay.input_tokens or 0, replay.output_tokens or 0)
    return total


def _priced(job: Job, estimate: Estimate, playing: Sequence[Contender], usd: float) -> Estimate:
    served = {each.entry.model: r.model_version for each in playing for r in each.answered}
    left = Ledger(job.store, job.config).dollars(estimate.route, Work.URGENT)
    likely = usd / HEADROOM
    return replace(
        estimate,
        usd=usd or None,
        unpriced=[
            m for m, version in served.items() if not prices.of_subject(job.config, m, version)
        ],
        failed={each.entry.model: each.entry.error for each in playing if each.entry.error},
        obstacle=_room(estimate, left / likely, f"about ${likely:,.2f}") if likely > left else None,
        spent_usd=versions.cost(job.store, [job.run.id]),
    )


def _with_search(
    job: Job,
    source: Experiment,
    setup: Parameters,
    estimate: Estimate,
    contender: Contender,
    usd_each: float,
    fresh: Sequence[Case],
) -> Estimate:
    """With a search for this model and its winner's part in the comparison, if today has room."""
    config, model = job.config, contender.entry.model
    if not contender.answered or contender.replayer.subject.raised_cap:
        return replace(estimate, unsearched=f"requests that {model} can answer as they are")
    budget = setup.budget or config.learning.upgrade_budget
    calls = quote.calls_for(config, source.route, budget, pairs=min(len(fresh), MAX_PAIRS))
    writing, _ = quote.bill(job, source, fresh, quote.CallCounts(writer=calls.writer))
    search = calls.subject * usd_each + HEADROOM * (writing or 0)
    verdicts = estimate.queries * measures.verdicts(estimate.measure, contender.replayer)
    larger = replace(
        estimate,
        subject_calls=estimate.subject_calls + calls.subject + estimate.queries,
        writer_calls=estimate.writer_calls + calls.writer,
        judge_calls=estimate.judge_calls + calls.judge + verdicts,
        usd=(estimate.usd or 0) + search + estimate.queries * usd_each or None,
        searched=estimate.searched | {model: search},
    )
    left = Ledger(job.store, config).dollars(source.route, Work.URGENT)
    if larger.calls > estimate.calls_free_today or (larger.usd or 0) / HEADROOM > left:
        return replace(estimate, unsearched=f"more than today's caps have left, for {model}")
    return larger


def _room(estimate: Estimate, share: float, cost: str = "") -> str:
    cap = "daily_usd" if cost else "daily_calls"
    fewer = f"ask for {int(share * estimate.queries):,} queries, " * (share * estimate.queries >= 8)
    return (
        f"{cost or f'{estimate.calls:,} calls'}, more than is left of today's {cap}: "
        f"{fewer}raise the cap, or wait for midnight UTC"
    )


def _search_obstacle(job: Job, source: Experiment, model: str) -> str | None:
    if lacking := prerequisites.unmet(job.config):
        return lacking[0]
    replayer = Replayer(job, source, model)
    return preparation.shortage(job, replayer, replayer.cases(CASES))
