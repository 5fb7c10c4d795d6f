"""The one record of a route that every screen and the webhook draw.

It says what is being served, since when, and what was measured under exactly that. A figure from
an earlier baseline, model version or set of approvals is left out, or a warning says so.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateway.config import Config, Mode
from gateway.experiments.publishing import limits, mode
from gateway.store.learning import runs, tallies
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from gateway.store.protocol import Store
from gateway.views.costs import Costs, costs, why_unknown
from gateway.views.figures import dollars, gist, points
from gateway.views.serving import Serving, serving
from policies.rollout import estimates
from policies.rollout.estimates import Lift
from policies.rollout.lifecycle import Rollout
from policies.rollout.split import Share
from policies.rollout.tallies import JUDGED

State = Literal["observing", "learning", "testing", "serving"]

LATEST_REQUESTS = 20


class Standing(Struct, frozen=True, kw_only=True):
    state: State
    now: Serving
    mode: Mode
    paused: bool
    expired: bool
    """Nothing is watching, so the proxy sends the baseline."""
    serving: int | None
    challenger: int | None
    queued: int | None
    pinned: str | None
    exploring: list[str]
    shares: tuple[Share, ...]
    lift: Lift | None
    """Of the served release over the holdout, if it has traffic."""
    test: Lift | None
    """Of the challenger over whatever is served, likewise."""
    rated: Lift | None
    """Where a judge decides: `lift`, or else `test`, in people's terms."""
    judge_alone: bool
    """That release rests on the judge or on reactions: people have not ruled out a loss."""
    scored_by: str = "the judge"
    usd_per_1000: Costs
    why_no_cost: str = ""
    scored_per_day: float
    days_to_decision: float | None
    warnings: list[str]
    waiting_for: str
    """What the rollout needs next; empty if it is idle or simply serving."""

    @property
    def summary(self) -> str:
        """What users get, what that gains and what it costs, without any prompt's text."""
        said = self.now.summary
        if lift := self.lift:
            interval = f"{points(lift.low)} to {points(lift.high)}"
            said += f" Release {lift.release} gains {points(lift.estimate)} points ({interval})."
        if usd := self.usd_per_1000.now:
            said += f" 1,000 requests cost {dollars(usd)}."
        return said


def standing(store: Store, config: Config, experiment: Experiment) -> Standing:
    route, rollout = experiment.route, experiment.rollout
    now, counted = serving(store, config, experiment), tallies.load(store, route, experiment.model)
    served = rollout.served if now.under("serving") else None
    tested = rollout.tested if now.under("testing") else None
    watched, shown = counted.since(max(rollout.window_start, rollout.comparable)), served or tested
    lift = estimates.lift(served, None, watched)
    trying = now.under("testing", "explore")
    days = estimates.days_to_decision(rollout, counted, limits(config)) if trying else None
    usd = costs(store, config, experiment, now)
    return Standing(
        state=_state(experiment, now),
        now=now,
        mode=mode(store, config, route),
        paused=now.hold == "paused",
        expired=now.hold in ("starved", "lapsed"),
        serving=rollout.serving,
        challenger=rollout.challenger,
        queued=rollout.queued,
        pinned=rollout.pinned,
        exploring=list(rollout.exploration.live),
        shares=() if now.hold == "lapsed" else rollout.shares,
        lift=lift,
        test=estimates.lift(tested, rollout.control, counted),
        rated=estimates.rated_lift(shown, None, watched if served else counted),
        judge_alone=bool(counted.automatic and shown and not shown.cleared),
        scored_by="the judge" if JUDGED in counted.metrics else "reactions",
        usd_per_1000=usd,
        why_no_cost=why_unknown(config, experiment) if usd.now is None else "",
        scored_per_day=rollout.scored_per_day,
        days_to_decision=days,
        warnings=[*_other_models(store, experiment), *_warnings(store, experiment, now, lift)],
        waiting_for=_waiting_for(rollout, now, days),
    )


def _state(experiment: Experiment, now: Serving) -> State:
    if now.hold in ("paused", "observing"):
        return "observing"
    if any(each.variant for each in now.under("serving", "pinned")):
        return "serving"
    if now.under("testing"):
        return "testing"
    return "learning" if experiment.tree.variants else "observing"


def _other_models(store: Store, experiment: Experiment) -> Iterator[str]:
    asked = Counter(versions.requested(store, experiment.route, LATEST_REQUESTS))
    for model, requests in asked.most_common(3):
        if model != experiment.model and experiment.model:
            yield (
                f"{requests} of the last {asked.total()} requests asked for {model}. "
                f"These figures are for {experiment.model} alone."
            )


def _warnings(
    store: Store, experiment: Experiment, now: Serving, lift: Lift | None
) -> Iterator[str]:
    rollout = experiment.rollout
    if rollout.tested and now.under("testing"):
        if rollout.warning:
            yield f"Release {rollout.challenger} is not promoted: {rollout.warning}."
        if rollout.tested.since < rollout.comparable:
            yield f"The test of release {rollout.challenger} includes results from before the edit."
    if not (rollout.served and now.under("serving")):
        return
    release, probation = f"Release {rollout.serving}", rollout.served.probation
    if not any(each.variant for each in now.under("serving")):
        yield f"{release} adds nothing to the baseline now."
        return
    if rollout.served.suspect:
        yield f"{release} looks worse of late, so the holdout is wider."
    elif probation:
        yield f"{release} has a wider holdout since {probation.cause}."
    if rollout.served.since < rollout.comparable and not (lift and lift.low > 0):
        checks = runs.finished(store, experiment.route, experiment.model, "recheck", 1)
        found = (gist(run) for run in checks if run.created_at >= experiment.baseline.edited_at)
        advice = "Roll it back if that lasts."
        yield " ".join([f"{release} has shown no gain since the edit.", *found, advice])


def _waiting_for(rollout: Rollout, now: Serving, days: float | None) -> str:
    if now.hold == "paused":
        return "an operator to resume it: the route is paused"
    if now.hold == "edited":
        return "the judge to check the variants against the edited prompt"
    if rollout.pinned:
        return f"an operator to unpin variant {rollout.pinned}: nothing is tested meanwhile"
    if now.hold == "starved":
        return "outcomes: they stopped coming, so all traffic gets the baseline"
    if now.hold == "lapsed":
        return "a learner: none is watching, so all traffic gets the baseline"
    if not now.under("testing", "explore"):
        return ""
    subject = f"release {rollout.challenger}" if now.under("testing") else "the explored variants"
    forecast = "" if days is None else f": about {_duration(days)} to a decision"
    return f"live outcomes for {subject}{forecast}"


def _duration(days: float) -> str:
    for unit, amount in (("days", days), ("hours", days * 24), ("minutes", days * 1440)):
        if amount >= 1.5:
            return f"{amount:,.0f} {unit}"
    return "a minute"
