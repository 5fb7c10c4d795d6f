"""A route's problems in a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from gateway.cli.terminal import one_line, table
from gateway.views.figures import ago, count, percent
from gateway.views.problems import ProblemView


def listing(problems: Sequence[ProblemView]) -> Iterator[RenderableType]:
    if not problems:
        yield "No problem has been found: no reply has failed, or too few in any one way."
        return
    yield table(
        ("Id", "Problem", "Replies", "Share", "Last seen", "State"),
        [
            (p.id, one_line(p.title), count(p.count), percent(p.share), ago(p.last_seen), p.state)
            for p in problems
        ],
        whole=("Id",),
    )
    for problem in problems:
        if problem.rules and (compared := problem.comparison):
            yield (
                f"{problem.id}: {percent(compared.served)} of conversations under release "
                f"{compared.release}, and {percent(compared.holdout)} in the holdout."
            )
        if problem.advice:
            yield f"{problem.id}: {problem.advice}"
    for example in problems[0].examples[:1]:
        yield f"To read a case of the first: causeway request {example}"
