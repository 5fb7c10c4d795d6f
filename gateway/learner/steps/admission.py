"""Replays admit: a release meets its rival on unseen queries, with both replies drawn afresh."""

import random
from collections.abc import Collection, Iterator

from msgspec import structs

from gateway.experiments import publishing
from gateway.experiments.releases import Choice
from gateway.learner.steps.forecasting import save_fixed
from gateway.learner.steps.job import Job
from gateway.learner.steps.proposing import plant
from gateway.learner.steps.replay import Case, Replayer
from gateway.llm.ledger import BudgetSpent
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from policies.search.admission import MAX_PAIRS, Admission, Pair, decide
from policies.variants.release import Release
from policies.variants.tree import Variant
from reward.triplets import is_test_query

CASES = 2000
BATCH = 12


def duel(job: Job, replayer: Replayer, rival: Choice, ours: Choice) -> Admission:
    """A query for which both pick the same prompt can't tell them apart, and isn't replayed.

    Where a few queries keep recurring, a cycle takes all: the unseen ones could never show a gain.
    """
    recurring = job.run.kind == "fit" and replayer.recurring
    cases = [case for case in replayer.cases(CASES) if recurring or is_test_query(case.query)]
    random.Random(job.run.id).shuffle(cases)
    picks = ((case, rival(case.query), ours(case.query)) for case in cases)
    duels = [(case, a, b) for case, a, b in picks if (a and a.id) != (b and b.id)][:MAX_PAIRS]
    result = decide(_batches(job, replayer, duels), early=not job.run.params.get("whole"))
    return structs.replace(result, recurring=recurring)


def admit(job: Job, experiment: Experiment, release: Release, result: Admission) -> None:
    """The one way from a search or a fit to a live test."""
    if result.admitted:
        with job.change(experiment):
            experiment.rollout.offer(release.number, f"it scored {result}")


def admit_winner(
    job: Job, experiment: Experiment, winner: Variant, result: Admission, read: Collection[str]
) -> int | None:
    """Plant a search's winner, and return its release if it passed. Nobody reviews a loser."""
    winner = structs.replace(winner, status="active")
    if not result.admitted and publishing.mode(job.store, job.config, job.run.route) == "review":
        return None
    if plant(job, experiment, winner, read).status == "rejected" or not result.admitted:
        return None
    release = save_fixed(job.store, job.config, experiment, winner)
    admit(job, experiment, release, result)
    return release.number


def _batches(
    job: Job, replayer: Replayer, duels: list[tuple[Case, Variant | None, Variant | None]]
) -> Iterator[list[tuple[Pair, bool]]]:
    picked = [case.id for case, *_ in duels if replayer.in_hindsight]
    went_well = set(picked) - set(versions.gone_wrong(job.store, job.run.route, picked))
    for start in range(0, len(duels), BATCH):
        job.progress(f"testing on unseen queries ({start} of at most {len(duels)})")
        batch = [(case, side) for case, *sides in duels[start : start + BATCH] for side in sides]
        try:
            replays = replayer.run(batch, purpose="admit", key=f"{job.run.id}:admit")
        except BudgetSpent:
            if not start:
                raise
            return
        yield [
            ((theirs.outcome, ours.outcome), ours.case_id in went_well)
            for theirs, ours in zip(replays[::2], replays[1::2], strict=True)
            if theirs.outcome is not None and ours.outcome is not None
        ]
