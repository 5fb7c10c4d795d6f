"""Bringing a route's problems up to date for a command, and dismissing one."""

import time

from gateway.config import Config
from gateway.learner.problems import listing, naming
from gateway.scoring.reactions import following
from gateway.store.learning import events, problems, runs
from gateway.store.log import readings, traffic
from gateway.store.protocol import Store
from reward.embeddings import SentenceEmbedder

PATIENCE_SECONDS = 20


def refresh(store: Store, config: Config, route: str) -> None:
    """Whatever costs a call is left to the learner, where one is running."""
    if all(each.name != route for each in traffic.routes(store)):
        raise traffic.unknown_route(store, route)
    if alone := not runs.learner_alive(store):
        following.catch_up(store, config, route)
    elif config.route(route).store_text:
        logged, deadline = readings.logged(store, route), time.monotonic() + PATIENCE_SECONDS
        while readings.load(store, route).noticed < logged and time.monotonic() < deadline:
            time.sleep(0.2)
    listing.update(store, config, route, SentenceEmbedder(config.learning.embedder))
    if alone:
        naming.name(store, config, route)


def dismiss(
    store: Store, id: str, dismissed: bool, source: events.Channel, user_name: str = ""
) -> str:
    """Dismiss a problem or reopen it, and say what that means."""
    problem = problems.load(store, id)
    kind, said = (
        ("dismiss", f"Dismissed problem {id}: nothing more is spent on it.")
        if dismissed
        else ("reopen", f"Reopened problem {id}.")
    )
    if problem.dismissed != dismissed:
        with store.transaction("log"):
            problems.set_dismissed(store, id, dismissed)
            events.record(store, problem.route, "", kind, said, source=source, user_name=user_name)
    return said
