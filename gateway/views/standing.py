"""A rollout as `status` and the console show it."""

from msgspec import Struct

from gateway.config import Config, Mode
from gateway.experiments.publishing import Hold, hold, limits, mode
from gateway.llm import prices
from gateway.store.learning import tallies
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store
from policies.rollout import outlook
from policies.rollout.lifecycle import Rollout
from policies.rollout.outlook import Lift
from policies.rollout.split import Share
from policies.rollout.tallies import Tallies


class Costs(Struct, frozen=True):
    """Dollars for 1,000 requests. None where the model has no price, or the arm no traffic."""

    baseline: float | None = None
    serving: float | None = None
    challenger: float | None = None


class Standing(Struct, frozen=True, kw_only=True):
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
    """Of the served release, over the holdout."""
    test: Lift | None
    """Of the challenger, over whatever is served."""
    rated: Lift | None
    """Where a judge decides: `lift`, or else `test`, in people's terms."""
    judge_alone: bool
    """That release rests on the judge: people's ratings have not ruled out a loss."""
    usd_per_1000: Costs
    scored_per_day: float
    days_to_decision: float | None
    warnings: list[str]
    waiting_for: str
    """What the rollout needs next; empty if it is idle or simply serving."""


def standing(store: Store, config: Config, experiment: Experiment) -> Standing:
    route, rollout = experiment.route, experiment.rollout
    counted = tallies.load(store, route, experiment.model)
    held = hold(store, config, experiment)
    days = outlook.days_to_decision(rollout, counted, limits(config)) if rollout.shares else None
    watched = counted.since(rollout.window_start)
    # A pinned variant has the traffic, and what a release once gained says nothing of it.
    served, tested = (None, None) if rollout.pinned else (rollout.served, rollout.tested)
    shown = served or tested
    return Standing(
        mode=mode(store, config, route),
        paused=held == "paused",
        expired=held in ("starved", "lapsed"),
        serving=rollout.serving,
        challenger=rollout.challenger,
        queued=rollout.queued,
        pinned=rollout.pinned,
        exploring=list(rollout.exploration.live),
        shares=rollout.shares,
        lift=outlook.lift(served, None, watched),
        test=outlook.lift(tested, rollout.control, counted),
        rated=outlook.rated_lift(shown, None, watched if served else counted),
        judge_alone=bool(counted.automatic and shown and not shown.cleared),
        usd_per_1000=_costs(config, experiment, counted),
        scored_per_day=rollout.scored_per_day,
        days_to_decision=days,
        warnings=_warnings(rollout),
        waiting_for=_waiting_for(rollout, days, held),
    )


def _costs(config: Config, experiment: Experiment, counted: Tallies) -> Costs:
    price = prices.of_subject(config, experiment.model, experiment.model_version)

    def usd(group: int | None) -> float | None:
        tokens = outlook.cost_per_request(group, counted)
        return 1000 * tokens * price.unit if price and tokens else None

    rollout = experiment.rollout
    serving, challenger = (None, None) if rollout.pinned else (rollout.serving, rollout.challenger)
    return Costs(usd(None), serving and usd(serving), challenger and usd(challenger))


def _warnings(rollout: Rollout) -> list[str]:
    warnings = []
    if rollout.warning:
        warnings.append(f"Release {rollout.challenger} is not promoted: {rollout.warning}.")
    if rollout.served and rollout.served.suspect:
        warnings.append(f"Release {rollout.serving} looks worse of late, so the holdout is wider.")
    elif rollout.served and (probation := rollout.served.probation):
        warnings.append(f"Release {rollout.serving} has a wider holdout since {probation.cause}.")
    return warnings


def _waiting_for(rollout: Rollout, days: float | None, held: Hold | None) -> str:
    if held == "paused":
        return "an operator to resume it: the route is paused"
    if held == "edited":
        return "the judge to check the variants against the edited prompt"
    if rollout.pinned:
        return f"an operator to unpin variant {rollout.pinned}: nothing is tested meanwhile"
    if held == "starved":
        return "outcomes: they stopped coming, so all traffic gets the baseline"
    if held == "lapsed":
        return "a learner: none is watching, so all traffic gets the baseline"
    if not rollout.shares or not (rollout.tested or rollout.exploration.live):
        return ""
    subject = f"release {rollout.challenger}" if rollout.tested else "the variants being explored"
    forecast = "" if days is None else f": about {_duration(days)} to a decision"
    return f"live outcomes for {subject}{forecast}"


def _duration(days: float) -> str:
    for unit, amount in (("days", days), ("hours", days * 24), ("minutes", days * 1440)):
        if amount >= 1.5:
            return f"{amount:,.0f} {unit}"
    return "a minute"
