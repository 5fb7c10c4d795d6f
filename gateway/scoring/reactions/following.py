"""Following a route's traffic: find reactions, count quiet conversations, and keep the pace."""

import functools
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from gateway.config import Config
from gateway.experiments import prerequisites
from gateway.llm.client import BudgetSpent, Calls, Unreachable
from gateway.llm.ledger import WATCH, Ledger, Work
from gateway.scoring.reactions import examining, finding, reader, settling, spending, unmarked
from gateway.scoring.reactions.settling import Conversation, Settler
from gateway.store.learning import experiments, runs, tallies
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import standing_run
from gateway.store.log import billing, outcomes, reactions, readings
from gateway.store.log.reactions import Kind
from gateway.store.log.readings import Exam, Step
from gateway.store.protocol import Store
from policies.rollout.lifecycle import Rollout
from policies.rollout.pacing import MOST_CONVERSATIONS, Pace, Rate
from policies.rollout.tallies import CARRIED_ON, REACTED

log = logging.getLogger(__name__)

AT_ONCE, BATCHES = 1000, 5
"""Requests in a batch, and batches in a step."""
FURTHEST_BEHIND = 50_000
"""Requests. A route that outruns the learner is followed from nearer its end."""
FEWEST_FAILURES, JUDGE_GIVES_WAY = 5, 0.03
"""How many failures make reactions a route's outcomes, and what share if a judge could score it."""
TO_TELL = 60
"""Conversations, after which it is known whether the judge has to give way."""
CLOCK_SKEW, REST_AFTER_FAILURE = 60.0, 30.0

_FOLLOWING = defaultdict[str, threading.Lock](threading.Lock)
"""A job that catches up takes turns with the learner, so that no message is paid for twice."""


def follow(store: Store, config: Config, route: str) -> float:
    """Take one step along a route's log. Returns when the next is due, if no request comes."""
    if not config.route(route).store_text:
        return math.inf
    with _FOLLOWING[route]:
        follower = _Follower(store, config, route)
        try:
            behind = all(follower.notice() for _ in range(BATCHES))
            follower.read_results()
            due = follower.settle()
        except (BudgetSpent, Unreachable) as error:
            log.warning("reactions on route %r go unread: %s", route, error)
            return time.time() + REST_AFTER_FAILURE
        finally:
            follower.save()
    return 0.0 if behind else due


def catch_up(store: Store, config: Config, route: str) -> None:
    """Do all that is due now, for a command that can't count on a learner."""
    logged = readings.logged(store, route)
    while follow(store, config, route) <= time.time():
        if readings.load(store, route).settled > logged:  # Traffic may never pause.
            return


def may_replace_judge(store: Store, config: Config, route: str) -> bool:
    """Whether reactions may be about to take the judge's place, whose cycle would be wasted."""
    reading = readings.load(store, route)
    if reading.decides or config.route(route).score or not config.judge.model:
        return False
    telling = readings.kinds(store, route, AT_ONCE) - {"schema", "regenerated"}
    return bool(telling) and reading.pace.gathered.size < TO_TELL


class _Follower:
    def __init__(self, store: Store, config: Config, route: str) -> None:
        self._store, self._config, self._route = store, config, route
        self._reading, self._stored = readings.load(store, route), readings.load(store, route)
        self._experiments = experiments.find(store, route)
        self._tested = any(_is_deciding(each.rollout) for each in self._experiments)
        self._calls = functools.cache(
            lambda: Calls(store, config, standing_run(store, route, WATCH))
        )

    def save(self) -> None:
        if self._reading != self._stored:
            readings.save(self._store, self._route, self._reading)

    def notice(self) -> bool:
        """Find the reactions in the next requests. Says whether more are waiting."""
        store, reading = self._store, self._reading
        logged = readings.logged(store, self._route)
        after = max(reading.noticed, logged - FURTHEST_BEHIND)
        if (last := min(logged, after + AT_ONCE)) <= after:
            return False
        reading.pace.notice(Rate(self._find(after, last), last - after), time.time())
        reading.noticed = last
        return last < logged

    def _find(self, after: int, last: int) -> int:
        store, reading = self._store, self._reading
        found = finding.find(store, self._config, self._route, reading, after, last)
        reactions.save(store, found)
        # Where silence counts, a failure waits to be counted with it, or the first would all be 0.
        counted = readings.counted(store, [each.request_id for each in found])
        for each in found:
            if each.failed and (each.request_id in counted or not reading.decides):
                outcomes.save(store, each.route, [settling.outcome(each)])
        return len(found)

    def read_results(self) -> None:
        """Have new kinds of tools' results read, and go back over the log for any refusal."""
        reading = self._reading
        for name in unmarked.due(reading):
            if not ((model := self._reader()) and self._has_calls()):
                return
            if not (kind := reading.results.get(name)):  # Going back has made room for others.
                continue
            read = functools.partial(reader.read, self._calls())
            shown = unmarked.passages(self._store, name, kind)
            refusal = unmarked.is_refusal(read, shown)
            if refusal and not reading.trusts(model) and (flaw := unmarked.flaw(read, shown)):
                reading.exam = Exam(model, time.time(), flaw, barred=True)
                return
            kind.refusal, kind.next_ids = refusal, []
            reading.kinds_read += 1
            if refusal:
                self._find(max(0, reading.noticed - AT_ONCE), reading.noticed)

    def settle(self) -> float:
        """Count the conversations that have gone quiet. Returns when the next will have."""
        store, reading, now = self._store, self._reading, time.time()
        kinds = readings.kinds(store, self._route, AT_ONCE)
        if not (reading.decides or kinds - {"message"} or (kinds and self._reader())):
            reading.settled = max(reading.settled, reading.noticed - MOST_CONVERSATIONS)
            return math.inf
        self._examine()
        self._decide()
        self._keep_pace(now)
        after = max(reading.settled, reading.noticed - FURTHEST_BEHIND)
        last = min(reading.noticed, after + BATCHES * AT_ONCE)
        waiting = readings.steps(store, self._route, after, last)
        quiet = self._config.learning.refit_every
        due = list(takewhile(lambda s: not now - quiet < s.created_at < now + CLOCK_SKEW, waiting))
        if due:
            self._count(due, paid="message" in kinds)
        reading.settled = waiting[len(due)].serial - 1 if len(due) < len(waiting) else last
        if due and not reading.decides:
            self._examine()
            self._decide()
        if due or (last < reading.noticed and not waiting):
            return 0.0
        return waiting[0].created_at + quiet if waiting else math.inf

    def _count(self, due: Sequence[Step], *, paid: bool) -> None:
        store, reading, model = self._store, self._reading, self._reader()
        usage = billing.between(store, self._route, due[0].serial, due[-1].serial)
        calls = sum(spending.readings_paid_for(self._config, each) for each in usage) / 2
        reading.chance = self._chance(len(due), calls) if paid and model else 1.0
        settler = Settler(store, self._route, reading.chance, model, self._calls)
        conversations = self._ended(due)
        failed = settler.count(conversations, silences=reading.decides)
        if reading.decides and self._tested:
            settler.check(conversations, by_reader=reading.trusts(model) and self._has_calls())
        reading.pace.count(failed, time.time())
        reading.pace.save_up(calls, spending.CYCLES_CALLS, time.time())

    def _chance(self, replies: int, calls: float) -> float:
        """The share of conversations to read. It never depends on what they hold."""
        store, reading = self._store, self._reading
        if not self._has_calls():
            return 0.0
        if reading.pace.hungry or (reading.decides and self._tested):
            return min(1.0, MOST_CONVERSATIONS / replies)
        unheard = time.time() - readings.counted_at(store, self._route)
        if reading.decides and unheard > self._config.learning.expire_after / 12:
            return min(1.0, 2 / replies)  # or a served release would expire
        return min(1.0, calls / replies)

    def _ended(self, due: Sequence[Step]) -> list[Conversation]:
        """The sampled conversations that end among these replies. One counted before stays in."""
        store, chance = self._store, self._reading.chance
        later = {step.conversation for step in due if not step.first_turn}
        names = {s.conversation for s in due if settling.is_sampled(s.conversation, chance)}
        since = min(step.created_at for step in due)
        found = readings.conversations(store, self._route, names | later, since)
        counted = readings.counted(store, [found[name][0].id for name in later & found.keys()])
        return [
            steps
            for name, steps in found.items()
            if (name in names or (chance and counted.get(steps[0].id)))
            and max(step.serial for step in steps) <= due[-1].serial
        ]

    def _decide(self) -> None:
        """Reactions become the route's outcomes once they tell more than anything else does."""
        reading, config = self._reading, self._config
        if reading.decides or config.route(self._route).score:
            return
        kinds: list[Kind] = ["validator", "tool"]
        kinds += ["message"] if reading.trusts(reader.model(config, self._route)) else []
        kinds += [] if config.judge.model else ["schema", "regenerated"]
        window = min(AT_ONCE, reading.noticed)
        failures, rated = readings.sources(
            self._store, self._route, kinds, reading.noticed - window
        )
        least = JUDGE_GIVES_WAY * window if config.judge.model else 0
        if failures >= max(FEWEST_FAILURES, least, rated + 1):
            reading.decides, reading.pace = True, Pace()
            reading.settled = max(0, reading.settled - MOST_CONVERSATIONS)

    def _keep_pace(self, now: float) -> None:
        recent = runs.recent(self._store, self._route)
        era = " ".join(sorted(f"{each.since}:{each.rollout.serving}" for each in self._experiments))
        pace = self._reading.pace
        cycled = any(
            run.status == "done" and run.params.get("reactions") == pace.since for run in recent
        )
        busy = (runs.is_busy(self._store, self._route, each.model) for each in self._experiments)
        idle = not (self._tested or any(busy))
        new, pace.tested = era != pace.era, any(each.rollout.tested for each in self._experiments)
        pace.follow(era, now, cycled=cycled, idle=idle)
        if new and self._experiments:
            self._take_stock(self._experiments[0])

    def _take_stock(self, experiment: Experiment) -> None:
        """What a served release still gets wrong is known from its test, with no more reading."""
        if release := experiment.rollout.serving:
            counted = tallies.load(self._store, self._route, experiment.model)
            passed = counted.contrast(REACTED, release, None).treated
            content = counted.contrast(CARRIED_ON, release, None).treated.mean
            failed = round(passed.count - passed.total)
            self._reading.pace.serve(Rate(failed, passed.count), content)

    def _examine(self) -> None:
        reading = self._reading
        if (model := self._reader()) and not reading.trusts(model) and self._has_calls():
            held = examining.hold(self._store, self._route, model, reading.exam, self._calls)
            reading.exam = held or reading.exam

    def _reader(self) -> str | None:
        """The model that may read this route's traffic now."""
        model = reader.model(self._config, self._route)
        spends = (
            prerequisites.may_spend(self._store, self._config, each) for each in self._experiments
        )
        return model if model and not self._reading.bars(model) and any(spends) else None

    def _has_calls(self) -> bool:
        return Ledger(self._store, self._config).available(self._route, Work.WATCHING) > 0


def _is_deciding(rollout: Rollout) -> bool:
    """Whether a decision waits on live outcomes."""
    return bool(
        rollout.tested or rollout.exploration.live or (rollout.served and rollout.served.suspect)
    )
