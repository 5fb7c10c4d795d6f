"""The `probe` job: ask a few logged requests again, and see whether the same model answers."""

import json
import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from gateway.experiments import lacks
from gateway.learner.steps.job import Job, Summary
from gateway.learner.upgrade import detection
from gateway.llm.cases import Case, NotReplayable, tool_calls
from gateway.llm.client import CallFailed, Calls, Unreachable
from gateway.llm.ledger import Ledger
from gateway.store.learning import replays
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY, day_of
from gateway.store.log import requests, versions
from policies.detection import probes

SHARE_OF_CAP = 0.1
FEWEST = 6
"""With fewer probes than this, not even a change in every reply would be significant."""


def run(job: Job) -> Summary:
    """Record the probes' replies the first time, and compare with them after that."""
    store, config = job.store, job.config
    experiment = job.experiment()
    if not lacks.may_spend(store, config, experiment):
        return Summary("No probes were sent: this route makes no background calls.")
    known = experiment.detector.probes
    cases = _cases(job, [probe.request for probe in known])
    if len(cases) < FEWEST:  # none yet, or their requests have left the log
        return _calibrate(job, experiment)
    if not _reserve(job, 2 * len(cases)):
        return Summary("No probes were sent: their share of daily_calls is spent.")
    if not probes.swapped(known, partial(_ask, job, cases)):
        return Summary(f"The replies to {len(cases)} probes are like the earlier ones.")
    reason = f"{len(cases)} probe queries are answered differently under the same name"
    with job.change(experiment):
        detection.start_over(store, experiment, reason)
    return Summary(f"The model has changed: {reason}.")


def _calibrate(job: Job, experiment: Experiment) -> Summary:
    store, route, model = job.store, experiment.route, experiment.model
    wanted = job.config.learning.probes
    logged = replays.logged(store, route, model, 4 * wanted, referenced=False, well_rated=None)
    usable = list(_cases(job, [each.id for each in logged]).items())
    cases = dict(random.Random(job.run.id).sample(usable, min(wanted, len(usable))))
    made = []
    if len(cases) < FEWEST:
        summary = f"No probes were made: only {len(cases)} requests can be replayed."
    elif not _reserve(job, probes.REPEATS * len(cases)):
        summary = "No probes were made: their share of daily_calls is too small."
    else:
        made = probes.calibrate(list(cases), partial(_ask, job, cases))
        summary = f"The replies to {len(made)} probes were recorded."
    with job.change(experiment):
        experiment.detector.probes = made
    return Summary(summary)


def _reserve(job: Job, calls: int) -> bool:
    """All routes' probes take at most a tenth of a day's calls, unless outcomes drift."""
    ledger, spent = Ledger(job.store, job.config), versions.probe_calls(job.store, _midnight())
    room = ledger.budget(job.run.route).spare()
    if not job.run.params.get("drift"):
        room = min(room, int(SHARE_OF_CAP * job.config.learning.daily_calls) - spent)
    if calls <= room:
        ledger.reserve(job.run, calls)
    return calls <= room


def _midnight() -> float:
    return day_of(time.time()) * DAY


def _cases(job: Job, ids: Sequence[str]) -> dict[str, Case]:
    found = {}
    for request in requests.each(job.store, ids):
        earlier = partial(replays.earlier_turn, job.store, key_hash=request.key_hash)
        with suppress(NotReplayable):
            found[request.id] = Case.logged(request, None, earlier)
    return found


def _ask(job: Job, cases: dict[str, Case], ids: Sequence[str]) -> list[str | None]:
    """Each request as the client sent it. Nothing is scored, so no reference or judge is needed."""
    calls, model = Calls(job.store, job.config, job.run), job.run.model

    def ask(case: Case | None) -> str | None:
        if case is None:
            return None
        body = json.dumps(case.request(model, case.baseline)).encode()
        try:
            reply = calls.subject(model, case.wire, body)
        except Unreachable:
            raise
        except CallFailed:
            return None
        tools = (f"{call['name']} {call['arguments']}" for call in tool_calls(reply.tool_calls))
        return " ".join([reply.text, *tools])

    job.progress(f"sending {len(cases)} probes")
    with ThreadPoolExecutor(job.config.learning.concurrency) as pool:
        return list(pool.map(ask, map(cases.get, ids)))
