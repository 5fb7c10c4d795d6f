"""Sending logged requests again under other variants, and scoring what comes back."""

import functools
import hashlib
import json
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from msgspec import structs

from gateway.learner.steps.examples import Filler
from gateway.learner.steps.job import Job
from gateway.learner.steps.misfit import Misfit
from gateway.learner.steps.subject import Subject
from gateway.llm import rejections
from gateway.llm.cases import Case, NotReplayable
from gateway.llm.client import CallFailed, Calls, missing_key
from gateway.llm.failures import Rejected
from gateway.scoring.answers import Answer, check
from gateway.scoring.reactions.hindsight import Hindsight
from gateway.scoring.scorers import RouteScorer, Score
from gateway.store.learning import replays
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.replays import Replay, Replayable
from gateway.store.log import requests
from gateway.store.records import Request
from gateway.wire import complaints
from gateway.wire.reply import Reply, logged_calls
from policies.variants.tree import BASELINE, Variant

__all__ = ["Case", "Replay", "Replayer"]

LOOKED_AT_PER_CASE = 3
LOADED_AT_ONCE = 40
USUAL_BYTES, ENOUGH_CASES, MOST_BYTES = 24 << 20, 80, 96 << 20
"""The text that cases may hold once there are enough of them to learn from, and at most."""

_ERASED = "its request has been erased"
_FLAGGED = "were flagged or refused by the provider"
_AS_LOGGED = ("model_version", "finish_reason", "input_tokens", "output_tokens", "latency_ms")

_Due = tuple[Replay, Case, Variant | None]


class Replayer:
    """Replays an experiment's traffic to its own model, or to `model` for a rehearsal.

    Unless replays are to be `scored`, any logged request will do, and none gets an outcome.
    """

    def __init__(
        self, job: Job, experiment: Experiment, model: str | None = None, *, scored: bool = True
    ) -> None:
        self._job, self._experiment, self._scored = job, experiment, scored
        self.model = model or experiment.model
        self.calls = Calls(job.store, job.config, job.run)
        self.subject = Subject(self.calls, self.model, experiment.model)
        self.scorer = RouteScorer(job.config, experiment.route)
        self._misfit = Misfit() if job.run.params.get("picked") else None
        self._marker = self.scorer.for_references(job.store)
        self._hindsight = Hindsight(job.store, job.config, experiment.route, self.calls)
        self._examples = Filler(job.store)
        self._flagged = replays.flagged(job.store, experiment.route)
        self.skipped: Counter[str] = Counter()
        """Why the last call to `cases` passed over requests, with how many for each reason."""

    @property
    def in_hindsight(self) -> bool:
        """Whether cases with no reference are scored by the reactions that they drew."""
        return self._hindsight.applies

    @property
    def recurring(self) -> bool:
        """Whether what goes wrong in hindsight is the same few queries, again and again."""
        return self.in_hindsight and self._hindsight.recurs(self._experiment.model)

    @property
    def calls_per_score(self) -> int:
        return (self._hindsight if self.in_hindsight else self.scorer).calls_per_score

    def cases(self, limit: int) -> list[Case]:
        """Recent requests that can be replayed and scored, one for each distinct query."""
        self.skipped.clear()
        self._flagged = replays.flagged(self._job.store, self._experiment.route)
        if self._missing():
            return []
        found: dict[str, Case] = {}
        size = 0
        for case in self._recent(limit):
            found.setdefault(case.query, case)
            size += len(case.body) + len(case.query) + len(case.baseline)
            room = USUAL_BYTES if len(found) >= ENOUGH_CASES else MOST_BYTES
            if len(found) >= limit or size > room:
                break
        return list(found.values())

    def recall(self, ids: Sequence[str]) -> dict[str, Case]:
        """The cases with these ids, however far the log has moved on, less any that are gone."""
        store, route = self._job.store, self._experiment.route
        logged = replays.logged_by_id(store, route, ids, well_rated=self.scorer.well_rated)
        imported = replays.imported_by_id(store, route, ids)
        found = {case.id: case for case in (*self._logged(logged), *self._imported(imported))}
        return {id: found[id] for id in ids if id in found}

    def obstacle(self) -> str | None:
        """Why nothing can be replayed, in words that follow "waiting for"."""
        if lack := self._missing():
            return lack
        if self.cases(LOADED_AT_ONCE):
            return None
        if self.skipped:
            [(reason, _)] = self.skipped.most_common(1)
            return f"requests that can be replayed: this route's {reason}"
        if self._scored and self.scorer.needs_reference:
            return "references, a judge or a scoring function: without one, replays can't be scored"
        return "requests to replay"

    def run(
        self, pairs: Sequence[tuple[Case, Variant | None]], *, purpose: str, key: str = ""
    ) -> list[Replay]:
        """Replay each case under its variant, None being the baseline, and store each as it ends.

        A query that the provider has once flagged or refused is never sent again.
        A pair that is already stored under `key` costs nothing, so a killed run can resume.
        Raises `BudgetSpent` or `Unreachable` where no later pair could succeed.
        """
        self._job.require_within_quote()
        blanks = [self._blank(case, variant, purpose, key) for case, variant in pairs]
        done = replays.load(self._job.store, [blank.id for blank in blanks]) if key else {}
        left = replays.unerased(self._job.store, [blank.case_id for blank in blanks])
        done |= {b.id: structs.replace(b, error=_ERASED) for b in blanks if b.case_id not in left}
        self._flagged = replays.flagged(self._job.store, self._experiment.route)
        due: dict[str, dict[str, _Due]] = defaultdict(dict)
        for blank, (case, variant) in zip(blanks, pairs, strict=True):
            if blank.id not in done:
                due[case.query][blank.id] = blank, case, variant
        with ThreadPoolExecutor(self._job.config.learning.concurrency) as pool:
            for played in pool.map(self._in_turn, (each.values() for each in due.values())):
                done |= {replay.id: replay for replay in played}
        replayed = [done[blank.id] for blank in blanks]
        if self._misfit:
            self._misfit.check(zip((case for case, _ in pairs), replayed, strict=True))
        return replayed

    def as_logged(self, cases: Sequence[Case]) -> list[Replay]:
        """The logged replies, scored as replays would be, under their requests' ids."""
        by_id, found = {case.id: case for case in cases}, []
        for request in requests.each(self._job.store, list(by_id)):
            counts = {name: getattr(request, name) for name in _AS_LOGGED}
            reply = Reply(text=request.reply, calls=logged_calls(request.tool_calls), **counts)
            blank = structs.replace(self._blank(by_id[request.id], None, "", ""), id=request.id)
            found.append(self._scored_as(blank, by_id[request.id], reply))
        return found

    def scored_by(self, case: Case) -> list[str]:
        """For people."""
        scorer = self._scorer_of(case)
        return scorer.names if isinstance(scorer, RouteScorer) else ["reactions"]

    def _missing(self) -> str | None:
        if not self.model:
            return "a model to replay to: the import has no `model` column"
        problem = self.scorer.problem() if self._scored else None
        return problem or missing_key(self._job.config, self.model)

    def _recent(self, limit: int) -> Iterator[Case]:
        store, route, model = self._job.store, self._experiment.route, self._experiment.model
        referenced = self._scored and (self.scorer.needs_reference or self._hindsight.applies)
        well_rated = self.scorer.well_rated
        most = LOOKED_AT_PER_CASE * limit
        yield from self._logged(
            replays.logged(store, route, model, most, referenced=referenced, well_rated=well_rated)
        )
        if self._scored:
            yield from self._logged(list(self._hindsight.cases(model)))
            yield from self._imported(replays.imported(store, route, limit, referenced=referenced))

    def _logged(self, found: Sequence[Replayable]) -> Iterator[Case]:
        for start in range(0, len(found), LOADED_AT_ONCE):
            batch = found[start : start + LOADED_AT_ONCE]
            references, since = {c.id: c.reference for c in batch}, min(c.created_at for c in batch)
            for request in requests.each(self._job.store, list(references), since=since):
                try:
                    yield self._case(request, references[request.id])
                except NotReplayable as reason:
                    self.skipped[str(reason)] += 1

    def _case(self, request: Request, reference: str | None) -> Case:
        if self._flagged.covers(request.query, request.conversation):
            raise NotReplayable(_FLAGGED)
        if (baseline := self._experiment.baseline.as_of_today(request.baseline)) is None:
            raise NotReplayable("have another system prompt than its current one")
        earlier = functools.partial(
            replays.earlier_turn, self._job.store, key_hash=request.key_hash
        )
        return replace(Case.logged(request, reference, earlier), baseline=baseline)

    def _imported(self, found: Sequence[Replayable]) -> list[Case]:
        template = self._experiment.template
        if template.placeholders:  # an import has no values for them
            return []
        usable = (c for c in found if not self._flagged.covers(c.query))
        return [Case.imported(c.id, c.query, template.text, c.reference, c.request) for c in usable]

    def _scorer_of(self, case: Case) -> RouteScorer | Hindsight:
        """A reference outranks a reaction, which outranks the judge."""
        if case.reference is not None:
            return self._marker
        return self._hindsight if self._hindsight.applies else self.scorer

    def _score(self, case: Case, answer: Answer) -> Score:
        if not self._scored:
            return Score(None)
        if isinstance(scorer := self._scorer_of(case), Hindsight):
            return scorer.score(case.id, answer)
        return scorer.score(answer, self.calls)

    def _blank(self, case: Case, variant: Variant | None, purpose: str, key: str) -> Replay:
        route, variant_id = self._experiment.route, variant.id if variant else BASELINE
        scorer = self._scorer_of(case).version
        name = [
            key or uuid.uuid4().hex,
            route,
            self.model,
            scorer,
            variant_id,
            case.query,
        ]
        return Replay(
            id=hashlib.sha256(json.dumps(name).encode()).hexdigest()[:32],
            created_at=time.time(),
            route=route,
            model=self.model,
            baseline_version=self._experiment.template.version,
            run=self._job.run.id,
            purpose=purpose,
            case_id=case.id,
            query=case.query,
            variant=variant_id,
            scorer=scorer if self._scored else "",
        )

    def _in_turn(self, due: Iterable[_Due]) -> list[Replay]:
        """One query's replays, one after another, so that the first refusal is also the last."""
        played, flagged = [], False
        for blank, case, variant in due:
            if flagged or self._flagged.covers(case.query):
                played.append(structs.replace(blank, error=f"requests like it {_FLAGGED}"))
            else:
                played.append(self._replay(blank, case, variant))
                flagged = complaints.flagged(None, played[-1].error)
        return played

    def _replay(self, blank: Replay, case: Case, variant: Variant | None) -> Replay:
        values = self._experiment.template.match(case.baseline)
        prompt = variant.render(case.baseline, values) if variant else case.baseline
        prompt = self._examples.fill(variant, prompt, case.query, own=False)
        try:
            replay = self._send(blank, case, prompt)
        except Rejected as error:
            needs = {rejections.advice(str(error)): str(error)}
            replay = structs.replace(blank, error=str(error), rejections=needs)
        except CallFailed as error:
            replay = structs.replace(blank, error=str(error))
        replays.add(self._job.store, replay, prompt)
        return replay

    def _send(self, blank: Replay, case: Case, prompt: str) -> Replay:
        reply, needs = self.subject.ask(case, prompt, may_raise_cap=blank.purpose == "compare")
        if complaints.flagged(reply.finish_reason, None):
            # No outcome: it would count against whichever variant happened to go first.
            return structs.replace(blank, error=f"the subject {self.model!r} flagged the request")
        return structs.replace(self._scored_as(blank, case, reply), rejections=needs)

    def _scored_as(self, blank: Replay, case: Case, reply: Reply) -> Replay:
        said = (reply.text, reply.tool_calls, reply.finish_reason)
        own = case.request(self.model, case.baseline)
        answer = Answer(own, case.baseline, case.query, *said, case.reference, case.wire)
        score = self._score(case, answer)
        route = self._job.config.route(blank.route)
        faults = [fault for name in route.checks if (fault := check(name, answer, route))]
        return structs.replace(
            blank,
            model_version=reply.model_version,
            reply=reply.text,
            outcome=score.outcome,
            criteria=tuple(dict.fromkeys((*score.missed, *faults))),
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            tool_calls=reply.tool_calls,
            latency_ms=reply.latency_ms,
            faulty=bool(faults),
        )
