"""The `probe` job: ask a few logged requests again, and see whether the same model answers."""

import random
from collections.abc import Sequence
from functools import partial

from gateway.experiments import prerequisites
from gateway.learner.steps.job import Job, Summary
from gateway.learner.steps.replay import Replay, Replayer
from gateway.learner.upgrade import detection
from gateway.llm.cases import Case, tool_calls
from gateway.llm.ledger import Ledger, work_of
from gateway.store.learning.experiments import Experiment
from policies.detection import probes

SPARE = 4  # times their number must be left, so that probes don't crowd learning out
FEWEST = 6
"""With fewer probes than this, not even a change in every reply would be significant."""


def run(job: Job) -> Summary:
    """Record the probes' replies the first time, and compare with them after that."""
    experiment = job.experiment()
    if not prerequisites.may_spend(job.store, job.config, experiment):
        return Summary("No probes were sent: this route makes no background calls.")
    known, replayer = experiment.detector.probes, Replayer(job, experiment, scored=False)
    cases = replayer.recall([probe.request for probe in known])
    if len(cases) < FEWEST:  # none yet, or their requests have left the log
        return _calibrate(job, experiment, replayer)
    if not _can_spare(job, 2 * len(cases)):
        return Summary("No probes were sent: too little of daily_calls is left.")
    if not probes.swapped(known, partial(_ask, job, replayer, cases)):
        return Summary(f"The replies to {len(cases)} probes are like the earlier ones.")
    reason = f"{len(cases)} probe queries are answered differently under the same name"
    with job.change(experiment):
        detection.start_over(job.store, experiment, reason)
    return Summary(f"The model has changed: {reason}.")


def _calibrate(job: Job, experiment: Experiment, replayer: Replayer) -> Summary:
    wanted = job.config.learning.probes
    usable = replayer.cases(4 * wanted)
    drawn = random.Random(job.run.id).sample(usable, min(wanted, len(usable)))
    cases = {case.id: case for case in drawn}
    made = []
    if len(cases) < FEWEST:
        summary = f"No probes were made: only {len(cases)} requests can be replayed."
    elif not _can_spare(job, probes.REPEATS * len(cases)):
        summary = "No probes were made: too little of daily_calls is left."
    else:
        made = probes.calibrate(list(cases), partial(_ask, job, replayer, cases))
        summary = f"The replies to {len(made)} probes were recorded."
    with job.change(experiment):
        experiment.detector.probes = made
    return Summary(summary)


def _can_spare(job: Job, calls: int) -> bool:
    left = Ledger(job.store, job.config).available(job.run.route, work_of(job.run))
    return left >= calls * (1 if job.run.params.get("drift") else SPARE)


def _ask(
    job: Job, replayer: Replayer, cases: dict[str, Case], ids: Sequence[str]
) -> list[str | None]:
    """Each request as the client sent it. Nothing is scored, so no reference or judge is needed."""
    job.progress(f"sending {len(cases)} probes")
    pairs = [(cases[id], None) for id in ids if id in cases]
    played = iter(replayer.run(pairs, purpose="probe"))
    return [_said(next(played)) if id in cases else None for id in ids]


def _said(replay: Replay) -> str | None:
    tools = (f"{call['name']} {call['arguments']}" for call in tool_calls(replay.tool_calls))
    return None if replay.error else " ".join([replay.reply, *tools])
