"""How each problem stands: how common it is, whether it is rising, and whether it is fixed."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

from gateway.learner.problems import aiming
from gateway.store.learning import events, experiments, problems
from gateway.store.learning.problems import Member, Period, Problem, Span, Standing
from gateway.store.log import readings
from gateway.store.protocol import Store
from policies.problems import trends
from policies.problems.trends import Case, Comparison, Read

PERIODS, FEWEST_REPLIES = 30, 50
"""A trend has at most so many periods, with about so many replies in each at least."""
EXAMPLES = 20
FEWEST_RULES, FAIR_TRIAL, UNMOVED = 3, 30, 0.75
"""A problem is stubborn after so many rules, so many cases since each, and this much its rate."""


def measure(store: Store, route: str, span: Span) -> None:
    if not (known := problems.of_route(store, route)):
        return
    members, alike = defaultdict(list), defaultdict(list)
    for member in problems.members(store, route, span.start):
        members[member.problem].append(member)
        alike[member.source].append(member)
    read: dict[str, Read] = {s: partial(trends.share_read, _cases(m)) for s, m in alike.items()}
    if readings.load(store, route).decides:  # Its reading stops and starts, unseen by any weight.
        read["complaint"] = cache(partial(readings.share_read, store, route))
    count, compare = _counter(store, route, span), _comparer(store, route, span)
    statuses = {e.model: aiming.statuses(store, e) for e in experiments.find(store, route)}
    changed = []
    for problem in known:
        before, own = problem.standing, members[problem.id]
        standing = count(own)
        standing.rules, standing.comparison = before.rules, compare(own)
        standing.alert, standing.alerted_at = before.alert, before.alerted_at
        moved = False
        for rule in standing.rules:
            status = statuses.get(rule.model, {}).get(rule.text, "dropped")
            moved, rule.status = moved or status != rule.status, status
        standing.stubborn = _is_stubborn(standing, own)
        problem.standing = standing
        news = _news(problem, _cases(own), read[problem.source], span) if own else None
        if moved or standing != before:
            changed.append((problem, news))
    with store.transaction("log"):
        for problem, news in changed:
            problems.save(store, problem)
            if news:
                kind, id = f"problem_{problem.standing.alert}", f"{problem.id} {span.last}"
                events.record(store, route, "", kind, news, id=id)


def _counter(store: Store, route: str, span: Span) -> Callable[[Sequence[Member]], Standing]:
    periods = min(PERIODS, max((span.last - span.first) // FEWEST_REPLIES, 1))
    step = (span.end - span.start + 0.001) / periods
    replies = problems.replies(store, route, span.start, step)

    def count(own: Sequence[Member]) -> Standing:
        if not own:
            return Standing()
        weights: defaultdict[int, float] = defaultdict(float)
        for member in own:
            weights[int((member.created_at - span.start) / step)] += member.weight
        total = sum(weights.values())
        return Standing(
            count=round(total),
            seen=len(own),
            share=min(total / sum(replies.values()), 1),
            first_seen=own[0].created_at,
            last_seen=own[-1].created_at,
            examples=[member.request_id for member in reversed(own[-EXAMPLES:])],
            trend=[
                Period(span.start + n * step, round(weights[n]), min(weights[n] / replies[n], 1))
                for n in sorted(replies)
                if n < periods
            ],
        )

    return count


def _comparer(
    store: Store, route: str, span: Span
) -> Callable[[Sequence[Member]], Comparison | None]:
    """For the release that the route's busiest model is served, if it has one."""
    current = experiments.current(store, route) if experiments.find(store, route) else None
    if current is None or (release := current.rollout.serving) is None:
        return lambda _: None
    model, since = current.model, max(span.start, current.known_since)
    conversations = problems.conversations(store, route, model, release, since)

    def compare(own: Sequence[Member]) -> Comparison | None:
        cases = [
            (member.epoch or 0, member.arm != "holdout", member.weight)
            for member in _firsts(m for m in own if m.model == model and m.created_at >= since)
            if member.arm == "holdout" or member.release == release
        ]
        return trends.comparison(release, conversations, cases)

    return compare


def _is_stubborn(standing: Standing, own: Sequence[Member]) -> bool:
    if len(own) < FAIR_TRIAL or ((c := standing.comparison) and c.served < UNMOVED * c.holdout):
        return False
    tried = (rule for rule in standing.rules if rule.status not in ("waiting", "testing"))
    return sum(rule.noted_at < own[-FAIR_TRIAL].created_at for rule in tried) >= FEWEST_RULES


def _news(problem: Problem, own: list[Case], read: Read, span: Span) -> str | None:
    """Mark a rise, and say what it was. The next one is judged against the rate from now on."""
    first = max(span.first, problem.alerted_serial)
    if problem.dismissed or not (rise := trends.rise(own, read, first, span.last)):
        return None
    standing, problem.alerted_serial = problem.standing, span.last
    new = standing.alert is None and own[0].serial > (span.first + span.last) / 2
    standing.alert, standing.alerted_at = "new" if new else "rising", time.time()
    before = "" if new else f", up from {rise.before:.1%}"
    return f"Problem {problem.id} is in {rise.now:.1%} of recent replies{before}."


def _cases(members: Iterable[Member]) -> list[Case]:
    return sorted(Case(each.serial, each.weight) for each in _firsts(members) if each.serial)


def _firsts(members: Iterable[Member]) -> Iterable[Member]:
    """Each conversation's first."""
    found: dict[str, Member] = {}
    for member in members:
        found.setdefault(member.conversation, member)
    return found.values()
