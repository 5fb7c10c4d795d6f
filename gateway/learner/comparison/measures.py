"""How a candidate's reply is set against today's: by the route's scorer, a judge, or its words."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from gateway.learner.comparison.planning import Parameters
from gateway.learner.comparison.report import Measure
from gateway.learner.steps.admission import CASES
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replay, Replayer
from gateway.llm.client import CallFailed, Calls
from gateway.scoring import judge
from gateway.scoring.answers import Answer
from gateway.store.learning.experiments import Experiment
from gateway.store.log import outcomes, reactions, readings, requests
from gateway.wire.reply import logged_calls
from policies.budgetapo import MIN_ROWS
from policies.search.admission import MIN_PAIRS
from reward.replies import without_thinking
from reward.scorers import f1

Verdicts = dict[str, tuple[float | None, float | None]]
"""For each replay, how the judge found it when it was shown first, and when second."""


def choose(job: Job, source: Experiment, setup: Parameters) -> tuple[Measure, list[Case]]:
    """The best measure that the route's data allows, and the cases that it can be taken on."""
    model, most = setup.models[0], looked_at(setup)
    replayer, judged = Replayer(job, source, model), bool(job.config.judge.model)
    scorable = replayer.cases(most)
    # A judge does better with two replies before it than with one and nothing to go by.
    grounded = [case for case in scorable if replayer.scored_by(case) != ["judge"]]
    if len(grounded) >= (MIN_ROWS if judged else MIN_PAIRS):
        return "quality", grounded
    if len(logged := Replayer(job, source, model, scored=False).cases(most)) < len(scorable) / 2:
        return "quality", scorable  # They came from a file, and have no logged reply.
    return "preference" if judged else "agreement", logged


def looked_at(setup: Parameters) -> int:
    """The most cases that are read from the log. Perhaps only a quarter of them are unseen."""
    return max(CASES, 4 * setup.queries)


def verdicts(measure: Measure, replayer: Replayer) -> int:
    """The judge's calls for one reply, at most."""
    return {"quality": replayer.calls_per_score, "preference": 2}.get(measure, 0)


def method(replayer: Replayer, measure: Measure, cases: Sequence[Case]) -> str:
    if measure == "quality":
        names = dict.fromkeys(name for case in cases for name in replayer.scored_by(case))
        return f"scored by {', '.join(names)}"
    if measure == "preference":
        return "how often a judge prefers it to the logged reply, in both orders; 0.5 is level"
    return "the words that it shares with the logged reply, which says nothing of which is right"


def weights(job: Job, cases: Sequence[Case]) -> dict[str, float]:
    """What makes cases that are scored by reactions stand for the route's traffic.

    They hold as many failures as quiet replies, which would flatter a prompt that mends a few of
    the former and breaks a few of the latter.
    """
    unreferenced = [case.id for case in cases if case.reference is None]
    counted = readings.counted(job.store, unreferenced)
    quiet = {id: outcome == 1 for id, outcome in counted.items()}
    usual = outcomes.recent_mean(job.store, job.run.route, reactions.SCORER)
    if usual is None or len(set(quiet.values())) < 2:
        return {}
    here = fmean(quiet.values())
    return {id: usual / here if was else (1 - usual) / (1 - here) for id, was in quiet.items()}


def spoken(reply: str, tool_calls: str | None) -> str:
    calls = (f"[calls {call.name} with {call.arguments}]" for call in logged_calls(tool_calls))
    return "\n".join([without_thinking(reply), *calls]).strip()


class Yardstick:
    """Scores replays. The judge's verdicts gather in `verdicts`, which a resumed run has."""

    def __init__(
        self, job: Job, measure: Measure, cases: dict[str, Case], verdicts: Verdicts
    ) -> None:
        self._job, self.measure, self._cases, self._verdicts = job, measure, cases, verdicts
        self.weights: dict[str, float] = {}
        self._calls = Calls(job.store, job.config, job.run)
        logged = requests.each(job.store, [] if measure == "quality" else list(cases))
        self._logged = {each.id: spoken(each.reply, each.tool_calls) for each in logged}

    def take(self, replays: Sequence[Replay]) -> None:
        """Make whatever calls `score` will need for a candidate's replays."""
        if self.measure == "preference":
            due = [each for each in replays if not each.error and each.id not in self._verdicts]
            with ThreadPoolExecutor(self._job.config.learning.concurrency) as pool:
                list(pool.map(self._judge, due))

    def score(self, replay: Replay) -> float | None:
        if self.measure == "quality" or replay.error:
            return replay.outcome and replay.outcome * self.weights.get(replay.case_id, 1)
        if self.measure == "agreement":
            return f1(spoken(replay.reply, replay.tool_calls), self._logged.get(replay.case_id, ""))
        first, second = self._verdicts.get(replay.id, (None, None))
        return None if first is None or second is None else (first + second) / 2

    def pair(self, today: Replay | None, candidate: Replay) -> tuple[float, float] | None:
        """Today's score and the candidate's, on one query."""
        if (ours := self.score(candidate)) is None:
            return None
        if self.measure == "preference":
            return 1 - ours, ours
        theirs = self.score(today) if today else None
        return None if theirs is None else (theirs, ours)

    def goes_by_order(self, replays: Sequence[Replay]) -> bool:
        """Whether the judge mostly changed its mind when two replies changed places."""
        differing = (r for r in replays if self._differs(r) and r.id in self._verdicts)
        flips = [first != second for first, second in (self._verdicts[r.id] for r in differing)]
        return sum(flips) > len(flips) / 2

    def _differs(self, replay: Replay) -> bool:
        return spoken(replay.reply, replay.tool_calls) != self._logged.get(replay.case_id)

    def _judge(self, replay: Replay) -> None:
        if not self._differs(replay):
            self._verdicts[replay.id] = 0.5, 0.5
            return
        case, route = self._cases[replay.case_id], self._job.config.route(replay.route)
        body = case.request(replay.model, case.baseline)
        asked = Answer(body, case.baseline, case.query, "", wire=case.wire)
        new, old = spoken(replay.reply, replay.tool_calls), self._logged[case.id]
        try:
            first = judge.prefer(self._calls, route, asked, new, old)
            second = judge.prefer(self._calls, route, asked, old, new)
        except CallFailed:
            return
        self._verdicts[replay.id] = first, None if second is None else 1 - second
