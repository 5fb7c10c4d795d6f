"""What new conversations get now, read from the same split that the proxy serves from."""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import Struct

from gateway.config import Config
from gateway.experiments import publishing
from gateway.experiments.publishing import Hold
from gateway.store.learning import experiments, splits
from gateway.store.learning.experiments import Experiment
from gateway.store.log import pages
from gateway.store.protocol import Store
from gateway.views.figures import percent
from policies.rollout.lifecycle import Rollout
from policies.rollout.split import Arm, Share, Split
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant
from reward.report import Report

FEWEST_PICKS = 50
"""Logged picks of a release that say more about its mix than its fit's own queries do."""


HOLDS: Mapping[Hold, str] = {
    "paused": "The route is paused.",
    "observing": "The route only observes.",
    "edited": "The judge has yet to check the edited prompt.",
    "starved": "Outcomes have stopped coming.",
    "lapsed": "No learner is watching, so nothing else is sent.",
}


class Portion(Struct, frozen=True):
    """A share of new conversations, and the one text that they get."""

    arm: Arm | None
    fraction: float
    release: int | None
    variant: Variant | None
    """None is the baseline."""
    prompt: str
    """The whole system prompt, with its placeholders unfilled."""
    estimated: bool = False
    """The release picks by the query, so the fraction depends on what users ask."""

    @property
    def variant_id(self) -> str:
        return self.variant.id if self.variant else BASELINE


class Serving(Struct, frozen=True):
    portions: list[Portion]
    """Rewrites before the baseline, and the largest first. Their fractions sum to 1."""
    hold: Hold | None = None
    since: float | None = None
    """When the portions last changed, or the baseline or the model under them."""
    why_baseline: str = "Nothing else is served or tried."

    @property
    def summary(self) -> str:
        """Who gets what, without any prompt's text."""
        ids = dict.fromkeys(each.variant_id for each in self.portions)
        if list(ids) == [BASELINE]:
            return f"Everyone gets the baseline. {self.why_baseline}"
        names = {each: "the baseline" if each == BASELINE else f"variant {each}" for each in ids}
        return ", ".join(f"{percent(self.share(each))} get {names[each]}" for each in ids) + "."

    def share(self, variant_id: str) -> float:
        return sum(each.fraction for each in self.of(variant_id))

    def of(self, variant_id: str) -> list[Portion]:
        return [each for each in self.portions if each.variant_id == variant_id]

    def under(self, *arms: Arm) -> list[Portion]:
        return [each for each in self.portions if each.arm in arms]


def baseline_only(baseline: str) -> Serving:
    return Serving([Portion(None, 1.0, None, None, baseline)])


def serving(store: Store, config: Config, experiment: Experiment) -> Serving:
    split = splits.load(store, experiment.route, experiment.model) or Split()
    everyone = baseline_only(experiment.template.text).portions
    since = experiment.rollout.served_since or None
    if hold := publishing.hold(store, config, experiment):
        return Serving(everyone, hold, split.expires_at if hold == "lapsed" else since, HOLDS[hold])
    found = (each for share in split.shares for each in _portions(store, experiment, split, share))
    portions = [each for each in found if each.fraction] or everyone
    portions.sort(key=lambda each: (each.variant is None, -each.fraction))
    return Serving(portions, None, since, _why_baseline(portions, experiment.rollout))


def _why_baseline(portions: list[Portion], rollout: Rollout) -> str:
    if waiting := next((n for n in (rollout.serving, rollout.challenger) if n in rollout.idle), 0):
        return f"Release {waiting} gets no traffic, as its variants await approval."
    if len(portions) == 1:
        return "Nothing else is served or tried."
    reasons = (
        f"{percent(each.fraction)} where release {each.release} has nothing better that it may send"
        if each.release
        else f"{percent(each.fraction)} held out, to measure against"
        for each in portions
        if each.variant is None
    )
    return f"{'; '.join(reasons)}."


def segment_picks(release: Release, report: Report) -> list[Variant | None]:
    variants = release.by_prompt()
    return [variants.get(segment.prompt) for segment in report.segments]


def _portions(
    store: Store, experiment: Experiment, split: Split, share: Share
) -> Iterator[Portion]:
    """A release's share is divided among its picks. A barred pick gets the baseline."""
    baseline = experiment.template.text
    if share.release is None:
        picks, estimated = Counter([split.variants.get(share.variant or "")]), False
    else:
        picks, estimated = _picks(store, experiment, share.release)
    sent: Counter[Variant | None] = Counter()
    for variant, weight in picks.items():
        sent[None if variant and variant.id in split.barred else variant] += weight
    for variant, weight in sent.items():
        prompt = variant.render(baseline) if variant else baseline
        fraction = share.fraction * weight / sent.total()
        yield Portion(share.arm, fraction, share.release, variant, prompt, estimated)


def _picks(
    store: Store, experiment: Experiment, number: int
) -> tuple[Counter[Variant | None], bool]:
    """How often a release picks each variant, and whether that depends on the queries."""
    release = experiments.load_release(store, experiment.route, number)
    if release.effects is None:
        return Counter([release.variants[0]]), False
    rollout = experiment.rollout
    test = rollout.served if number == rollout.serving else rollout.tested
    logged = pages.picks(store, experiment.route, number, test.since if test else 0)
    few = sum(logged.values()) < FEWEST_PICKS
    report = experiments.load_report(store, experiment.route, number) if few else None
    picks: Counter[Variant | None] = Counter()
    if report and report.segments:
        for segment, variant in zip(report.segments, segment_picks(release, report), strict=True):
            picks[variant] += round(10_000 * segment.share)
    else:
        for variant_id, count in logged.items():
            picks[release.variant(variant_id)] += count
    return picks or Counter([None]), True
