"""From an experiment's triplets to a reward model, and from that to a release."""

from collections import Counter
from typing import TYPE_CHECKING

from gateway.learner.steps.forecasting import with_forecast
from gateway.learner.steps.job import Job
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, triplets
from gateway.store.learning.experiments import Experiment
from gateway.store.log import readings
from policies.variants.release import Release
from reward.importing import ALONE
from reward.triplets import Triplet, is_test_query

if TYPE_CHECKING:
    from reward.model import Fit


def gather(job: Job, experiment: Experiment, *, hold_out: bool) -> list[Triplet]:
    """With `hold_out`, replays will admit the release, and the test queries are left for them."""
    store, scorer = job.store, RouteScorer(job.config, experiment.route).version
    rows = triplets.replayed(store, experiment, scorer)
    if readings.load(store, experiment.route).decides:
        # Its query was chosen for how it had gone, so only a replay of another prompt can tell.
        prompts = Counter(query for query, _ in {(row.query, row.prompt) for row in rows})
        rows = [row for row in rows if prompts[row.query] > 1]
    rows += triplets.live(store, experiment, scorer) + triplets.imported(store, experiment)
    return [row for row in rows if not (hold_out and is_test_query(row.query))]


def fit(job: Job, experiment: Experiment, rows: list[Triplet]) -> "Fit":
    """Raises `CannotLearn`. Triplets of an earlier model or baseline count only as a prior."""
    with ALONE:
        from reward import model

    job.progress(f"fitting the reward model on {len(rows):,} triplets")
    scorer = RouteScorer(job.config, experiment.route).version
    return model.fit(
        rows,
        baseline=experiment.template.text,
        embedder=job.embedder,
        estimator=job.config.route(experiment.route).estimator,
        features=job.config.learning.features,
        prior=triplets.prior(job.store, experiment, scorer),
    )


def save(job: Job, experiment: Experiment, fitted: "Fit") -> Release:
    """Store the fit as the experiment's latest release, in place of the one before."""
    superseded, report = experiment.cycle.latest_fit, fitted.report
    frozen = with_forecast(job.store, job.config, experiment, freeze(experiment, fitted))
    with job.change(experiment):
        release = experiments.save_release(job.store, experiment, frozen, report)
        experiment.cycle.latest_fit = release.number
    if superseded:
        experiments.discard_release(job.store, experiment.route, superseded)
    return release


def freeze(experiment: Experiment, fitted: "Fit") -> Release:
    """The tree as it stands, with an effect for each living variant and each tried one."""
    baseline = experiment.template.text
    variants = {variant.render(baseline): variant for variant in experiment.tree}
    living = [variant.render(baseline) for variant in experiment.tree.having("active", "pending")]
    effects = fitted.effects(untried=living)
    ordered = tuple(variants[prompt] for prompt in effects.prompts[1:])
    return Release(experiment.route, experiment.model, ordered, effects)
