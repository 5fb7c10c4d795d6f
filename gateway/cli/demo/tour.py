"""The demo's story, in five steps. The gateway makes every decision: this only plays and prints."""

import itertools
import time
from collections.abc import Callable

import msgspec

from gateway.cli.demo.shop import BASELINE, MODEL, ROUTE, TASK, Exchange, Question, questions
from gateway.cli.demo.stage import Stage
from gateway.cli.terminal import facts, plain, progress, show, table
from gateway.errors import CausewayError
from gateway.learner import jobs
from gateway.learner.upgrade.report import UpgradeReport
from gateway.store.learning import experiments, replays, runs
from gateway.store.learning.runs import Run
from gateway.views import status
from policies.variants import tree

UNSEEN, FIRST_TRAFFIC = 50, 80
CYCLES = 3
MOST_TEST_TRAFFIC, MOST_TRAFFIC_TO_DETECT = 600, 200
BETWEEN_LOOKS = 5  # requests
PAUSE = 0.1  # seconds after each of those, so that a fast upstream doesn't outrun the learner
LEARNER_LAG = 30  # seconds that it may still be behind when the traffic ends


class Tour:
    def __init__(self, stage: Stage, seed: int) -> None:
        self._stage, self._started = stage, time.monotonic()
        self._questions = questions(seed)
        # No feedback is ever sent for these, so nothing is learned from them.
        self._unseen = list(itertools.islice(self._questions, UNSEEN))

    def run(self) -> None:
        self._step(f"A shop asks {self._stage.cast.model} about orders, through Causeway")
        setting = [
            ("System prompt", BASELINE),
            ("Task, for the writer", TASK),
            ("A reply is right if", "it is the expected word and nothing else."),
        ]
        show(facts(setting))
        before = self._examine()

        self._step(f"It sends feedback, and {self._stage.cast.writer} writes variants to replay")
        self._learn()

        self._step("The winner meets the shop's own prompt in a randomized live test")
        self._test_live()

        self._step("The same unseen queries again, with the application unchanged")
        after = self._examine()

        self._step(f"The provider puts {self._stage.cast.next_model} behind the same name")
        report = self._change_model()

        show("", plain(f"Done in {self._clock()}", "bold"))
        summary = [
            ("Accuracy on unseen queries", f"{before:.0%} before, {after:.0%} after"),
            ("The kind of gain", "mostly the reply's format, and no fact that the model lacked"),
            ("Model change", f"detected. {report.conclusion}"),
            ("Background calls", self._status().spend.calls),
        ]
        show(facts(summary))

    def _examine(self) -> float:
        exchanges = self._play("asking unseen queries", self._stage.shop.ask, self._unseen)
        rows = [(e.question.text, e.reply, "right" if e.right else "wrong") for e in exchanges[:3]]
        accuracy = sum(exchange.right for exchange in exchanges) / UNSEEN
        show(table(["Query", "Reply", ""], rows))
        show(plain(f"{accuracy:.0%} of {UNSEEN} unseen queries are answered right.", "green"))
        return accuracy

    def _learn(self) -> None:
        traffic = list(itertools.islice(self._questions, FIRST_TRAFFIC))
        self._play("serving traffic", self._stage.shop.serve, traffic)
        while not any(each.model for each in status.routes(self._stage.store, self._stage.config)):
            time.sleep(PAUSE)
        for cycle in range(CYCLES):
            if cycle:
                self._job("search")
            self._job("fit")
            if self._status().state in ("testing", "serving"):
                self._show_variants()
                return
        self._show_variants()
        raise CausewayError(f"no variant beat the shop's own prompt in {CYCLES} learning cycles")

    def _show_variants(self) -> None:
        experiment = experiments.load(self._stage.store, ROUTE, MODEL)
        texts = {tree.BASELINE: "(nothing)"} | {each.id: each.text for each in experiment.tree}
        means = replays.means(self._stage.store, ROUTE)
        rows = [(f"{mean:.0%}", count, texts[variant]) for variant, mean, count in means]
        show(table(["Right", "Replays", "Appended to the system prompt"], rows))

    def _test_live(self) -> None:
        sent = self._serve_until(lambda: self._status().state != "testing", MOST_TEST_TRAFFIC)
        now = self._status()
        if now.state != "serving":
            raise CausewayError(f"nothing won the live test; it is waiting for {now.waiting_for}")
        show(f"Promoted after {sent} requests. A holdout keeps the shop's own prompt.")

    def _change_model(self) -> UpgradeReport:
        store = self._stage.store
        self._stage.provider.aliases[MODEL] = self._stage.cast.next_model
        sent = self._serve_until(
            lambda: runs.recent(store, ROUTE, "budgetapo"), MOST_TRAFFIC_TO_DETECT
        )
        if not (started := runs.recent(store, ROUTE, "budgetapo")):
            raise CausewayError("the change wasn't detected: the upstream reports the same name")
        show(
            f"Detected after {sent} requests. Traffic is back on the baseline, and BudgetAPO runs."
        )
        search = self._follow(started[0])
        report = msgspec.convert(runs.load(store, search.id).result, UpgradeReport)
        rows = [
            (f"{c.score:.0%}", c.rows, c.role, c.text or "(nothing)") for c in report.candidates
        ]
        show(table(["Right", "Rows", "Origin", "Appended to the system prompt"], rows))
        show(f"It spent {search.subject_calls} of {report.budget} subject calls.")
        return report

    def _play(
        self, title: str, send: Callable[[Question], Exchange], asked: list[Question]
    ) -> list[Exchange]:
        exchanges = []
        with progress(title) as update:
            for question in asked:
                exchanges.append(send(question))
                update(title, len(exchanges), len(asked))
        return exchanges

    def _serve_until(self, done: Callable[[], object], most: int) -> int:
        sent = rewritten = 0
        with progress("serving traffic") as update:
            while sent < most and not done():
                for question in itertools.islice(self._questions, BETWEEN_LOOKS):
                    rewritten += self._stage.shop.serve(question).variant != tree.BASELINE
                sent += BETWEEN_LOOKS
                update(f"serving traffic: {sent} requests, {rewritten} rewritten", 0, None)
                time.sleep(PAUSE)
            deadline = time.monotonic() + LEARNER_LAG
            while not done() and time.monotonic() < deadline:
                time.sleep(PAUSE)
        return sent

    def _job(self, kind: str) -> None:
        version, store = self._status().model_version, self._stage.store
        run = runs.enqueue(store, ROUTE, MODEL, kind, model_version=version)
        summary = self._follow(run).result["summary"]
        show(f"[{self._clock()}] {summary}")

    def _follow(self, run: Run) -> Run:
        with progress("waiting for the learner") as update:
            stage = self._stage
            run = jobs.wait(stage.store, stage.config, run, lambda r: update(r.progress, 0, None))
        if run.error:
            raise CausewayError(f"the {run.kind} run failed: {run.error}")
        return run

    def _status(self) -> status.RouteStatus:
        return status.routes(self._stage.store, self._stage.config, ROUTE)[0]

    def _step(self, title: str) -> None:
        show("", plain(f"[{self._clock()}] {title}", "bold"))

    def _clock(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._started), 60)
        return f"{minutes}:{seconds:02}"
