"""What new conversations get now, read from the same split that the proxy serves from."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from gateway.config import Config
from gateway.experiments import publishing
from gateway.experiments.publishing import Hold
from gateway.store.learning import experiments, splits
from gateway.store.learning.experiments import Experiment
from gateway.store.log import pages
from gateway.store.protocol import Store
from policies.rollout.split import Arm, Share, Split
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant
from reward.report import Report

FEWEST_PICKS = 50
"""Logged picks of a release that say more about its mix than its fit's own queries do."""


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


class Serving(Struct, frozen=True):
    portions: list[Portion]
    """Rewrites before the baseline, and the largest first. Their fractions sum to 1."""
    hold: Hold | None = None

    def share(self, variant_id: str) -> float:
        return sum(each.fraction for each in self.of(variant_id))

    def of(self, variant_id: str) -> list[Portion]:
        return [p for p in self.portions if (p.variant.id if p.variant else BASELINE) == variant_id]


def baseline_only(baseline: str, hold: Hold | None = None) -> Serving:
    return Serving([Portion(None, 1.0, None, None, baseline)], hold)


def serving(store: Store, config: Config, experiment: Experiment) -> Serving:
    route, baseline = experiment.route, experiment.template.text
    split = splits.load(store, route, experiment.model) or Split()
    if hold := publishing.hold(store, config, experiment):
        return baseline_only(baseline, hold)
    portions = [
        each
        for share in split.shares
        for each in _portions(store, experiment, split, share)
        if each.fraction
    ]
    portions.sort(key=lambda each: (each.variant is None, -each.fraction))
    return Serving(portions) if portions else baseline_only(baseline)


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
    logged = pages.picks(store, experiment.route, number)
    report = experiments.load_report(store, experiment.route, number)
    picks: Counter[Variant | None] = Counter()
    if sum(logged.values()) < FEWEST_PICKS and report and report.segments:
        for segment, variant in zip(report.segments, segment_picks(release, report), strict=True):
            picks[variant] += round(10_000 * segment.share)
    else:
        for variant_id, count in logged.items():
            picks[release.variant(variant_id)] += count
    return picks or Counter([None]), True
