"""What a route's requests cost, under today's baseline and model version alone."""

from statistics import fmean

from msgspec import Struct

from gateway.config import Config
from gateway.llm import prices
from gateway.store.learning.experiments import Experiment
from gateway.store.log import pages
from gateway.store.protocol import Store
from gateway.views.serving import Portion, Serving
from policies.variants.tree import BASELINE

MEASURED = 0.75
"""The share of a mix that must have had a request, for the mix to have a cost."""


class Costs(Struct, frozen=True):
    """Dollars for 1,000 requests. None where the model has no price, or a text no traffic yet."""

    now: float | None = None
    """Of all that users get, in today's shares."""
    baseline: float | None = None
    serving: float | None = None
    """Of the served release, or of the pinned variant."""
    challenger: float | None = None


def why_unknown(config: Config, experiment: Experiment) -> str:
    """For a route whose `Costs.now` is None."""
    if prices.of_subject(config, experiment.model, experiment.model_version) is None:
        return prices.how_to_state(experiment.model)
    return "What users get now has had no request yet."


def costs(store: Store, config: Config, experiment: Experiment, now: Serving) -> Costs:
    model, version = experiment.model, experiment.model_version
    if (price := prices.of_subject(config, model, version)) is None:
        return Costs()
    sizes = pages.sizes(store, experiment.route, model, version, experiment.since)

    def of_text(variant_id: str, release: int | None) -> float | None:
        """A release that picks by the query has its own requests. Failing those, any will do."""
        same = [each for each in sizes if each.variant == variant_id]
        same = [each for each in same if each.release == release] or same
        usd = [1000 * price.cost(s.input, s.output, s.cached, s.cache_write) for s in same]
        return fmean(usd, [each.requests for each in same]) if same else None

    def of_mix(portions: list[Portion]) -> float | None:
        found = ((of_text(each.variant_id, each.release), each.fraction) for each in portions)
        known = [(usd, share) for usd, share in found if usd is not None]
        if sum(share for _, share in known) <= MEASURED * sum(each.fraction for each in portions):
            return None
        return fmean([usd for usd, _ in known], [share for _, share in known])

    served, tested = now.under("serving", "pinned"), now.under("testing")
    return Costs(of_mix(now.portions), of_text(BASELINE, None), of_mix(served), of_mix(tested))
