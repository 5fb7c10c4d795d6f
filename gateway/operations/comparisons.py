"""Comparing other models, or the team's own prompts, with today's."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from gateway.config import Config
from gateway.errors import CausewayError, NotFound
from gateway.learner import jobs, survey
from gateway.learner.comparison import planning
from gateway.learner.comparison.planning import Estimate, OwnPrompt, Parameters
from gateway.llm import endpoints
from gateway.operations import drafting
from gateway.operations.rehearsal import printable
from gateway.store.learning import runs
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store

MOST_COMPARED = 8


def request(
    store: Store,
    config: Config,
    route: str,
    models: Sequence[str] = (),
    prompts: Mapping[str, str] | None = None,
    today: str | None = None,
    **options: Any,
) -> Run:
    """Queue the pricing of a comparison with `today`, by default the most requested model.

    `prompts` are whole prompts by their names, and `options` are more of the `Parameters`.
    """
    source = survey.current(store, config, route, today)
    if not source.model:
        raise CausewayError(f"route {route!r} was imported without a model, so none is today's")
    names = [printable(name) for name in dict.fromkeys(map(str.strip, models)) if name]
    drafts = [OwnPrompt(n, drafting.read(store, source, t, n)) for n, t in (prompts or {}).items()]
    names = names or [source.model] if drafts else [n for n in names if n != source.model]
    if not names:
        raise CausewayError(f"name a prompt, or a model other than today's, {source.model}")
    if len(names) * max(len(drafts), 1) > MOST_COMPARED:
        raise CausewayError(f"at most {MOST_COMPARED} candidates are compared at once")
    url = endpoints.listed(config, source.model).url
    for name in names:
        if (
            name != source.model
            and endpoints.deployment(url)
            and endpoints.listed(config, name).url == url
        ):
            raise CausewayError(f"{name} and {source.model} both lead to one Azure deployment")
    return planning.request(store, source, Parameters(names, drafts=drafts, **options))


def priced(store: Store, run_id: str) -> tuple[Run, Estimate | None]:
    """A `price` run, and what it found once it is over."""
    if (run := runs.load(store, run_id)).kind != "price":
        raise NotFound(f"run {run_id!r} is a {run.kind} run, and not a comparison's price")
    return run, msgspec.convert(run.result, Estimate | None)


def start(store: Store, run_id: str) -> Run:
    """Start the comparison that was priced. A second call returns the same one."""
    run, estimate = priced(store, run_id)
    if estimate is None:
        raise CausewayError(run.error or "it has no price yet")
    return planning.start(store, run, estimate)


def finish(
    store: Store, config: Config, run: Run, on_progress: jobs.OnProgress | None = None
) -> Run:
    """Wait for its searches, and then for it."""
    for id in run.params["searches"].values():
        jobs.wait(store, config, runs.load(store, id), on_progress)
    return jobs.wait(store, config, run, on_progress)
