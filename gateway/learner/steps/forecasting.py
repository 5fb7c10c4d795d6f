"""A release goes to its test with a forecast of each query's outcome, which saves ratings."""

from dataclasses import replace

from gateway.config import Config
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, triplets
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store
from policies.variants.release import Release
from policies.variants.tree import Variant
from reward import forecast

ROWS = 20_000


def with_forecast(
    store: Store, config: Config, experiment: Experiment, release: Release
) -> Release:
    """A hard query stays hard across edits and models, so every scored reply counts."""
    scorer = RouteScorer(config, experiment.route).version
    rows = triplets.live(store, experiment, scorer)
    rows += triplets.replayed(store, experiment, scorer) + triplets.prior(store, experiment, scorer)
    return replace(release, forecast=forecast.fit(rows[:ROWS]))


def save_fixed(store: Store, config: Config, experiment: Experiment, variant: Variant) -> Release:
    """Store the release that gives every query this variant."""
    fixed = Release.fixed(experiment.route, experiment.model, variant)
    fixed = with_forecast(store, config, experiment, fixed)
    return experiments.save_release(store, experiment, fixed)
