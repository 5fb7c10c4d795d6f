"""What goes wrong on a route, how often, and what has been done about it."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from gateway.learner.problems import naming
from gateway.store.learning import failures, problems
from gateway.store.learning.failures import CauseKind, Failure
from gateway.store.learning.problems import Period, Problem, Rule
from gateway.store.protocol import Store
from gateway.views.figures import counted
from policies.problems.trends import Comparison

State = Literal["open", "new", "rising", "improved", "fixed", "dismissed"]

LISTED = 50
NEWS_SECONDS = 7 * 86_400


class ProblemView(Struct, frozen=True):
    id: str
    route: str
    title: str
    count: int
    """An estimate where replies are sampled. `seen` is how many were found."""
    seen: int
    share: float
    examples: list[str]
    source: CauseKind
    state: State
    first_seen: float
    last_seen: float
    trend: list[Period]
    rules: list[Rule]
    comparison: Comparison | None
    advice: str


class Cases(NamedTuple):
    failures: list[Failure]
    more: bool


def listed(store: Store, route: str | None, limit: int = LISTED) -> list[ProblemView]:
    """A route's problems, or every route's: the commonest first, and those dismissed last."""
    found = [each for each in problems.of_route(store, route) if each.standing.count]
    return _views(store, sorted(found, key=lambda each: each.dismissed)[:limit])


def leading(store: Store, route: str, limit: int) -> list[ProblemView]:
    """The commonest that are still going on, and then those that were fixed."""
    found = [p for p in problems.of_route(store, route) if p.standing.count and not p.dismissed]
    return _views(store, sorted(found, key=lambda each: _state(each) == "fixed")[:limit])


def problem_view(store: Store, id: str) -> ProblemView:
    return _views(store, [problems.load(store, id)])[0]


def of_request(store: Store, request_id: str) -> ProblemView | None:
    id = problems.of_requests(store, [request_id]).get(request_id)
    return problem_view(store, id) if id else None


def cases(store: Store, id: str, page: int, size: int) -> Cases:
    ids = problems.requests_of(store, id, size + 1, (page - 1) * size)
    found = failures.load(store, ids[:size])
    return Cases([found[each] for each in ids if each in found], len(ids) > size)


def _views(store: Store, found: Sequence[Problem]) -> list[ProblemView]:
    titles = naming.titles(store, found)
    left = problems.of_requests(store, [id for each in found for id in each.standing.examples])
    return [
        ProblemView(
            id=problem.id,
            route=problem.route,
            title=titles[problem.id],
            count=standing.count,
            seen=standing.seen,
            share=standing.share,
            examples=[id for id in standing.examples if id in left],
            source=problem.source,
            state=_state(problem),
            first_seen=standing.first_seen,
            last_seen=standing.last_seen,
            trend=standing.trend,
            rules=standing.rules,
            comparison=standing.comparison,
            advice=_advice(problem),
        )
        for problem, standing in ((each, each.standing) for each in found)
    ]


def _state(problem: Problem) -> State:
    standing = problem.standing
    if problem.dismissed:
        return "dismissed"
    if standing.comparison and standing.comparison.rarer:
        return "fixed" if standing.comparison.fixed else "improved"
    if standing.alert and standing.alerted_at > time.time() - NEWS_SECONDS:
        return standing.alert
    return "open"


def _advice(problem: Problem) -> str:
    if problem.source == "provider":
        return "The provider gave this error, so no rule is written for it."
    if problem.standing.stubborn:
        rules = counted(len(problem.standing.rules), "rule")
        return (
            f"{rules} have failed to move it, so a prompt may not be the cure. "
            "Look at the application's code, tools or data."
        )
    return ""
