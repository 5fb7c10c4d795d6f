"""Calls from a file take a live request's way into the log, with nothing drawn and nothing sent."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from gateway.config import Config
from gateway.errors import NotFound
from gateway.files import logs
from gateway.files.exports import Logged, entries_of
from gateway.files.logs import Call
from gateway.files.spool import Spool
from gateway.learner import survey
from gateway.proxy.choice import Caller, Chooser
from gateway.proxy.client import Client
from gateway.proxy.conversations.board import PrivateBoard
from gateway.proxy.conversations.memory import Conversations
from gateway.proxy.exchange import Exchange, new_id
from gateway.store.journal.redaction import scrubber
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import imports, pages, requests, routes
from gateway.store.protocol import Store, by_bytes
from gateway.store.records import Ended, Request
from gateway.wire.formats import read_request
from gateway.wire.reply import Reply
from policies.routes.templates import Template

STEP_SECONDS = 0.001
"""Between calls whose file gives no time."""


class Played(Struct):
    requests: int = 0
    added: int = 0
    conversations: int = 0


def import_log(
    store: Store,
    config: Config,
    route: str,
    rows: Spool[Logged],
    model: str | None = None,
    baseline: str | None = None,
) -> Played:
    """Log the calls that aren't there yet.

    With no time of their own they go before the route's other requests, so that they can't pass
    for an edit of its prompt or a change of its model.
    """
    known = experiments.find(store, route)
    model = model or (experiments.current(store, route).model if known else "")
    earliest = imports.first_request(store, route) or time.time() - config.learning.refit_every
    most = sum(len(entries_of(row)) + 1 for row in rows)
    player = _Player(store, config, route, earliest - most * STEP_SECONDS)
    with asyncio.Runner() as loop:
        for batch in _batches(logs.calls_in(rows, model, baseline)):
            loop.run(player.play(batch))
    if not known:
        _found(store, config, route)
    return player.played


def _found(store: Store, config: Config, route: str) -> None:
    """Give a new route its experiment, and have live requests with its prompt join it."""
    prompt = pages.latest_baseline(store, route)
    try:
        survey.current(store, config, route)
    except NotFound:  # No row names a model.
        experiments.create(store, Experiment(route, "", Baseline(Template.literal(prompt))))
    if prompt:
        routes.claim(store, route, prompt)


class _Player:
    def __init__(self, store: Store, config: Config, route: str, start: float) -> None:
        self._store, self._route, self._start = store, route, start
        self._conversations = Conversations(store, PrivateBoard(), replicated=False)
        self._chooser = Chooser(config, self._conversations)
        self._scrub = scrubber(config) or (lambda record: record)
        self.played = Played()

    async def play(self, calls: list[Call]) -> None:
        stored = imports.logged(self._store, self._route, [call.name for call in calls])
        rows = [await self._row(call, stored.get(call.name)) for call in calls]
        new = [self._scrub(row) for row in rows if row.client_id not in stored]
        requests.add(self._store, [row for row in new if isinstance(row, Request)])
        self.played.added += len(new)

    async def _row(self, call: Call, id: str | None) -> Request:
        at = min(call.at or self._start + self.played.requests * STEP_SECONDS, time.time())
        request = read_request(call.wire, call.body)
        request.end_user = request.end_user or call.user
        # A bypassed request has no arm, so no live test ever counts it.
        caller = Caller(None, request.end_user, self._route, call.conversation, bypass=True)
        choice = replace(await self._chooser.choose(request.parsed, caller), missed=None)
        exchange = Exchange(Client.absent(), request, id or new_id(at), at, choice, status=200)
        reply = call.reply or Reply()
        turn = exchange.turn(reply, None)
        self._conversations.remember(turn)
        self.played.requests += 1
        self.played.conversations += choice.follows is None
        ended: Ended = "completed" if call.reply else "client_left"
        row = exchange.row(ended, request.for_log(), reply, turn)
        return replace(row, client_id=call.name, latency_ms=None)


def _batches(calls: Iterable[Call]) -> Iterator[list[Call]]:
    sized = ({"call": call, "size": len(call.body) + 2000} for call in calls)
    return ([row["call"] for row in batch] for batch in by_bytes(sized, extra="size"))
