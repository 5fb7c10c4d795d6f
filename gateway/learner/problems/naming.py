"""A problem's title: the writer's, at one call, or else the words that its cases share."""

import logging
import re
from collections.abc import Sequence

from gateway.config import Config
from gateway.experiments import prerequisites
from gateway.learner.problems.causes import IN_WORDS
from gateway.llm import prompts
from gateway.store.learning import experiments, failures, problems
from gateway.store.learning.ledger import standing_run
from gateway.store.learning.problems import Problem
from gateway.store.protocol import Store
from policies.problems import wording
from policies.variants.checks import masked

log = logging.getLogger(__name__)

COMMONEST, FEWEST_CASES, SHOWN = 10, 10, 10
"""The writer names a route's commonest problems, once each has enough cases to show."""

_TITLE = re.compile(r"<title>([^<]{1,400}+)</title>", re.IGNORECASE)


def titles(store: Store, listed: Sequence[Problem]) -> dict[str, str]:
    """Each one's title, by its id. Their own words are worked out now, so that none is stored."""
    untitled = [problem for problem in listed if not problem.title]
    found = failures.load(store, [id for each in untitled for id in each.standing.examples])
    own = {
        problem.id: _own_words(problem, [found[i] for i in problem.standing.examples if i in found])
        for problem in untitled
    }
    return {problem.id: problem.title or own[problem.id] for problem in listed}


def name(store: Store, config: Config, route: str) -> None:
    """Ask the writer for the titles that are lacking, where it may read this route's text."""
    if not (config.writer.model and config.route(route).evidence):
        return
    commonest = [each for each in problems.of_route(store, route) if not each.dismissed][:COMMONEST]
    due = [p for p in commonest if p.title is None and p.standing.seen >= FEWEST_CASES]
    known = experiments.find(store, route) if due else []
    if not any(prerequisites.may_spend(store, config, each) for each in known):
        return
    from gateway.llm.client import BudgetSpent, CallFailed, Calls, Unreachable

    calls = Calls(store, config, standing_run(store, route, "naming"))
    for problem in due:
        cases = list(failures.load(store, problem.standing.examples[:SHOWN]).values())
        prompt = prompts.render("title", source=problem.source, cases=[c.cause for c in cases])
        try:
            answer = prompts.without_reasoning(calls.ask("writer", prompt).text)
        except (BudgetSpent, Unreachable) as error:
            log.info("the problems of route %r keep their own words for now: %s", route, error)
            return
        except CallFailed:
            answer = ""
        title = " ".join("".join(_TITLE.findall(answer)[-1:]).split())
        read = {id for case in cases for id in (case.request_id, case.next_id) if id}
        problems.save_title(store, problem.id, masked(title, "")[: wording.LONGEST_TITLE], read)


def _own_words(problem: Problem, cases: Sequence[failures.Failure]) -> str:
    causes = [case.cause for case in cases]
    if problem.source not in IN_WORDS:
        return wording.shared_message(causes) if causes else "Untitled"
    words = wording.shared_words(causes, [case.pattern for case in cases]) or "Untitled"
    return f"Poor replies about: {words}" if problem.source == "rating" else words
