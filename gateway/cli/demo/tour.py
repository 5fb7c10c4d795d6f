"""The demo's story, in five steps. The gateway makes every decision: this only plays and prints."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import msgspec

from gateway.cli.demo.shop import BASELINE, MODEL, REVIEWS, Filed, Review, Shop, reviews
from gateway.cli.demo.stage import AT_ONCE, Stage
from gateway.cli.terminal import facts, plain, progress, show, table
from gateway.errors import CausewayError
from gateway.learner.upgrade.report import UpgradeReport
from gateway.store.learning import experiments, runs
from gateway.views import problems, status
from policies.rollout.lifecycle import Rollout

UNSEEN, FIRST_TRAFFIC = 40, 45
MOST_TRAFFIC = 900
"""Requests in one step, after which the demo gives up."""
PAUSE = 0.5  # seconds between bursts, so that a fast upstream doesn't outrun the learner
WAIT = 2  # seconds between looks at a job


class Tour:
    def __init__(self, stage: Stage, seed: int) -> None:
        self._stage, self._started = stage, time.monotonic()
        self._reviews = itertools.cycle((written := reviews(seed))[UNSEEN:])
        # The gateway meets these only once a rule is served, so none of them taught it.
        self._unseen = written[:UNSEEN]

    def run(self) -> None:
        cast = self._stage.cast
        self._step(f"A shop has {cast.model} file its reviews")
        setting = [
            ("System prompt", BASELINE),
            ("Its schema takes", f"{' or '.join(REVIEWS)}, which the prompt never says"),
            ("The provider", "takes no notice of the schema, like many local servers"),
        ]
        show(facts(setting))
        before = self._examine(self._stage.direct)

        self._step("It changes base_url to Causeway's, and sends no feedback")
        self._play("serving traffic", self._stage.shop, self._more(FIRST_TRAFFIC))
        self._show_problems()

        self._step(f"{cast.writer} writes rules from the failures, and replays test them")
        self._serve_until(lambda: self._rollout().challenger or self._rollout().serving, "a rule")
        self._show_rules()

        self._step("The winner meets the shop's own prompt in a randomized live test")
        sent = self._serve_until(lambda: self._rollout().serving, "a promotion")
        show(f"Promoted after {sent} requests. A holdout keeps the shop's own prompt.")
        after = self._examine(self._stage.shop)

        self._step(f"The provider puts {cast.next_model} behind the same name")
        report = self._change_model()

        show("", plain(f"Done in {self._clock()}", "bold"))
        summary = [
            ("Right, on unseen reviews", f"{before:.0%} before, {after:.0%} after"),
            ("Model change", f"detected. {report.conclusion}"),
            ("Background calls", self._status().spend.calls),
        ]
        show(facts(summary))

    def _examine(self, shop: Shop) -> float:
        filed = self._play("filing unseen reviews", shop, self._unseen)
        rows = [(e.review.text, e.reply, "right" if e.right else "wrong") for e in filed[:3]]
        accuracy = sum(each.right for each in filed) / UNSEEN
        show(table(["Review", "Reply", ""], rows))
        show(plain(f"{accuracy:.0%} of {UNSEEN} unseen reviews are filed right.", "green"))
        return accuracy

    def _show_problems(self) -> None:
        def found() -> list[problems.ProblemView]:
            return problems.listed(self._stage.store, self._route, limit=3)

        self._serve_until(found, "a problem")
        rows = [(f"{each.share:.0%}", each.count, each.title) for each in found()]
        show(table(["Share", "Replies", "Problem"], rows))

    def _show_rules(self) -> None:
        store, route, rollout = self._stage.store, self._route, self._rollout()
        release = experiments.load_release(store, route, rollout.challenger or rollout.serving or 0)
        show(table(["Appended to the system prompt"], [[each.text] for each in release.variants]))

    def _change_model(self) -> UpgradeReport:
        store, route = self._stage.store, self._route
        self._stage.provider.aliases[MODEL] = self._stage.cast.next_model
        sent = self._serve_until(lambda: runs.recent(store, route, "budgetapo"), "an upgrade")
        show(f"Detected after {sent} requests. Traffic went back to the shop's own prompt.")
        self._serve_until(lambda: runs.recent(store, route, "budgetapo")[0].finished_at, "its end")
        run = runs.recent(store, route, "budgetapo")[0]
        if run.error:
            raise CausewayError(f"the upgrade failed: {run.error}")
        report = msgspec.convert(run.result, UpgradeReport)
        rows = [
            (f"{c.score:.0%}", c.rows, c.role, c.text or "(nothing)") for c in report.candidates
        ]
        show(table(["Passed", "Rows", "Origin", "Appended to the system prompt"], rows))
        show(f"BudgetAPO spent {run.subject_calls} of {report.budget} subject calls.")
        return report

    def _play(self, title: str, shop: Shop, asked: list[Review]) -> list[Filed]:
        filed = []
        with progress(title) as update:
            for each in _file(shop, asked):
                filed.append(each)
                update(title, len(filed), len(asked))
        return filed

    def _serve_until(self, done: Callable[[], object], awaited: str) -> int:
        """Traffic waits while the learner has a job, since both use the one model server."""
        sent = 0
        with progress(f"waiting for {awaited}") as update:
            while not done():
                if doing := self._doing():
                    update(doing, 0, None)
                    time.sleep(WAIT)
                elif sent < MOST_TRAFFIC:
                    sent += len(list(_file(self._stage.shop, self._more(AT_ONCE))))
                    update(f"serving traffic: {sent} requests", 0, None)
                else:
                    lacking = self._status().waiting_for or "nothing"
                    raise CausewayError(f"{awaited} never came: the route waits for {lacking}")
                time.sleep(PAUSE)
        return sent

    def _more(self, count: int) -> list[Review]:
        return list(itertools.islice(self._reviews, count))

    @cached_property
    def _route(self) -> str:
        return self._status().name

    def _status(self) -> status.RouteStatus:
        """Once the learner has seen the route."""
        where = self._stage.store, self._stage.config
        while not (seen := [route for route in status.routes(*where) if route.model]):
            time.sleep(PAUSE)
        return seen[0]

    def _rollout(self) -> Rollout:
        return experiments.load(self._stage.store, self._route, MODEL).rollout

    def _doing(self) -> str:
        recent = runs.recent(self._stage.store, self._route)
        return next((run.progress or run.kind for run in recent if run.status == "running"), "")

    def _step(self, title: str) -> None:
        show("", plain(f"[{self._clock()}] {title}", "bold"))

    def _clock(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._started), 60)
        return f"{minutes}:{seconds:02}"


def _file(shop: Shop, asked: list[Review]) -> Iterator[Filed]:
    with ThreadPoolExecutor(AT_ONCE) as customers:
        yield from customers.map(shop.file, asked)
