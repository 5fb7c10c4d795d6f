"""Replays admit: a release meets its rival on unseen queries, with both replies drawn afresh."""

import random

from gateway.experiments import releases
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.llm.ledger import BudgetSpent
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from policies.search.admission import MAX_PAIRS, Admission
from policies.variants.release import Release
from policies.variants.tree import Variant
from reward.triplets import is_test_query

CASES = 2000
BATCH = 12


def reserve(job: Job) -> None:
    """Nothing: a duel after an edit is urgent work, for which the budget keeps a part."""


def admit(
    job: Job, experiment: Experiment, release: Release, replayer: Replayer | None = None
) -> Admission:
    """Replay test queries under a stored release, and offer it to live traffic if it wins.

    The rival is the release being served, else the baseline. A rehearsal brings its `replayer`.
    """
    job.require_current(experiment)
    serving = job.experiment().rollout.serving
    rival = experiments.load_release(job.store, release.route, serving) if serving else None
    admission = duel(job, experiment, release, rival, replayer)
    if admission.admitted:
        with job.change(experiment):
            experiment.rollout.offer(release.number, f"it scored {admission}")
    return admission


def duel(
    job: Job,
    experiment: Experiment,
    release: Release,
    rival: Release | None,
    replayer: Replayer | None = None,
) -> Admission:
    """A query for which both pick the same prompt can't tell them apart, and isn't replayed."""
    replayer = replayer or Replayer(job, experiment)
    cases = [case for case in replayer.cases(CASES) if is_test_query(case.query)]
    random.Random(job.run.id).shuffle(cases)
    old, new = releases.as_sent(experiment, rival), releases.as_sent(experiment, release)
    duels = [(case, old(case.query), new(case.query)) for case in cases]
    duels = [(case, theirs, ours) for case, theirs, ours in duels if _id(theirs) != _id(ours)]
    return _play(job, replayer, duels[:MAX_PAIRS])


def _play(
    job: Job, replayer: Replayer, duels: list[tuple[Case, Variant | None, Variant | None]]
) -> Admission:
    pairs: list[tuple[float, float]] = []
    for start in range(0, len(duels), BATCH):
        job.progress(f"testing on unseen queries ({len(pairs)} of at most {len(duels)})")
        batch = [(case, side) for case, *sides in duels[start : start + BATCH] for side in sides]
        try:
            replays = replayer.run(batch, purpose="admit", key=f"{job.run.id}:admit")
        except BudgetSpent:
            if not pairs:
                raise
            break
        for theirs, ours in zip(replays[::2], replays[1::2], strict=True):
            if theirs.outcome is not None and ours.outcome is not None:
                pairs.append((theirs.outcome, ours.outcome))
        if Admission.of(pairs).settled and not job.run.params.get("whole"):
            break
    return Admission.of(pairs)


def _id(variant: Variant | None) -> str | None:
    return variant.id if variant else None
