"""Comparisons of models and prompts, each with the replies that got worse."""

import msgspec
from msgspec import Struct

from gateway.errors import NotFound
from gateway.learner.comparison.measures import spoken
from gateway.learner.comparison.report import ComparisonReport, Scorecard
from gateway.store.learning import evidence, replays, runs
from gateway.store.learning.runs import Run
from gateway.store.log import pages, requests
from gateway.store.protocol import Store
from gateway.views.cases import Changed

LISTED = 20


class ComparisonView(Struct, frozen=True):
    run: Run
    report: ComparisonReport | None
    """None until the run ends, and if it failed."""
    worse: dict[str, list[Changed]] = {}
    """By each entry's label."""

    @property
    def candidates(self) -> list[str]:
        drafts = [draft["name"] for draft in self.run.params.get("drafts", ())]
        return drafts + [model for model in self.run.params["models"] if model != self.run.model]


def comparison_view(store: Store, run_id: str) -> ComparisonView:
    view = _outline(store, run_id)
    entries = view.report.entries if view.report else ()
    worse = {entry.label: _worse(store, entry) for entry in entries if entry.worse}
    return msgspec.structs.replace(view, worse=worse)


def recent_comparisons(store: Store, route: str | None = None) -> list[ComparisonView]:
    return [_outline(store, id) for id in pages.run_ids(store, route, LISTED, "compare")]


def _outline(store: Store, run_id: str) -> ComparisonView:
    run = runs.load(store, run_id)
    if run.kind != "compare":
        raise NotFound(f"run {run_id!r} is a {run.kind} run, and not a comparison")
    report = msgspec.convert(run.result, ComparisonReport | None)
    return ComparisonView(msgspec.structs.replace(run, result=None, checkpoint=None), report)


def _worse(store: Store, entry: Scorecard) -> list[Changed]:
    """Those that the store still has."""
    ids = [id for before, after, _ in entry.worse for id in (before, after)]
    played = replays.load(store, ids)
    said = {r.id: spoken(r.reply, r.tool_calls) for r in requests.each(store, ids)}
    said |= {r.id: spoken(r.reply, r.tool_calls) for r in played.values()}
    words = evidence.words(store, [replay.case_id for replay in played.values()])
    return [
        Changed(new.query, words[new.case_id][0], said[before], said[after], loss)
        for before, after, loss in entry.worse
        if before in said and (new := played.get(after))
    ]
