"""Every call to the subject, the writer or the judge, counted before it is sent."""

import itertools
import json
import random
import re
import threading
import time
from collections import Counter
from typing import Literal

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.llm import catalog, endpoints, prices, transport
from gateway.llm.endpoints import Endpoint, Headers
from gateway.llm.failures import (
    CallFailed,
    Cause,
    KeyRefused,
    Rejected,
    Throttled,
    Unreachable,
    cause_of,
)
from gateway.llm.http import NO_REPLY, Response
from gateway.llm.ledger import WATCH, BudgetSpent, Ledger, Role
from gateway.store.learning.ledger import Call, throttled_models
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store
from gateway.wire import complaints
from gateway.wire.document import Json
from gateway.wire.reply import Reply
from gateway.wire.request import Wire
from gateway.wire.transcript import read_reply

__all__ = ["BudgetSpent", "CallFailed", "Calls", "Unreachable", "missing_key"]

ATTEMPTS = 4
FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 120.0
FAILURES_IN_A_ROW = 5
QUIET_AFTER_LIVE_429 = 20.0
LONGEST_YIELD = 300.0
BYTES_PER_TOKEN = 3  # an overestimate of tokens, which the reply's usage corrects
LARGEST_INPUT, USUAL_OUTPUT = 200_000, 1000  # tokens
SHORTEST_KEY = 8  # a shorter one stands in for none, and masking it would garble messages
OPENAI_CAP = "max_completion_tokens"
ACCOUNT = re.compile("workspace|organization|project", re.IGNORECASE)


def missing_key(config: Config, model: str | None = None) -> str | None:
    """What the writer, the judge and replays to `model` lack before they can be called."""
    try:
        needed = [endpoints.subject(config, model)] if model else []
        needed += [
            endpoints.named(config, r) for r in ("writer", "judge") if getattr(config, r).model
        ]
    except ConfigError as error:
        return f"a setting, as {error}"
    return next((_key_wanted(endpoint) for endpoint in needed if endpoint.lacks_key), None)


class Calls:
    """Makes one background run's calls. Threads may share it, and then back off together."""

    def __init__(self, store: Store, config: Config, run: Run) -> None:
        self._store, self.config, self.run = store, config, run
        self._ledger = Ledger(store, config)
        self._failures: Counter[Role] = Counter()
        self._served: dict[str, str | None] = {}
        self._cap_fields: dict[Role, str] = {}
        self._storeless: set[Endpoint] = set()
        self._foreign: set[Headers] = set()
        self._resume_at = 0.0
        self._looked_at: dict[str | None, float] = {}
        self._looking = threading.Lock()

    def subject(self, model: str, wire: Wire, body: Json, headers: Headers = ()) -> Reply:
        """`headers` are the client's. Its project is left out if our key belongs to another."""
        endpoint = endpoints.subject(self.config, model)
        features = tuple(each for each in headers if not ACCOUNT.search(each[0]))
        if headers != features and headers not in self._foreign:
            try:
                return self._unstored("subject", endpoint.with_headers(headers), wire, body)
            except (CallFailed, Unreachable) as error:
                about_it = ACCOUNT.search(str(error)) and not complaints.flagged(None, str(error))
                if not (about_it or isinstance(error, KeyRefused)):
                    raise
                self._foreign.add(headers)
        return self._unstored("subject", endpoint.with_headers(features), wire, body)

    def ask(self, role: Literal["writer", "judge"], *turns: str) -> Reply:
        """Send the writer or the judge a conversation: `turns` alternate, the user's first.

        No temperature is set: the default is the papers' 1, and reasoning models allow no other.
        """
        endpoint = endpoints.named(self.config, role)
        speakers = zip(itertools.cycle(("user", "assistant")), turns)
        messages = [{"role": speaker, "content": text} for speaker, text in speakers]
        request = {"model": endpoint.model, "messages": messages}
        if not (cap := endpoints.settings_of(self.config, role).max_tokens):
            return self._unstored(role, endpoint, "chat", request)
        while True:
            field = self._cap_fields.setdefault(role, _cap_field(endpoint))
            try:
                return self._unstored(role, endpoint, "chat", request | {field: cap})
            except Rejected as error:
                if field == OPENAI_CAP or OPENAI_CAP not in str(error):
                    raise
                self._cap_fields[role] = OPENAI_CAP  # OpenAI's model, under another name

    def _unstored(self, role: Role, endpoint: Endpoint, wire: Wire, request: Json) -> Reply:
        """OpenAI may store a completion unless told not to, and so may a gateway in front of it.

        Other providers refuse the field, as may an unknown server: it is then not told again.
        """
        may_store = wire == "chat" and endpoint.seller in (None, "openai")
        if may_store and endpoint not in self._storeless:
            try:
                return self._call(role, endpoint, wire, request | {"store": False})
            except Rejected as error:
                if complaints.flagged(None, str(error)) or not re.search(r"\bstore\b", str(error)):
                    raise
                self._storeless.add(endpoint)
        return self._call(role, endpoint, wire, request)

    def _call(self, role: Role, endpoint: Endpoint, wire: Wire, request: Json) -> Reply:
        if endpoint.lacks_key:
            raise Unreachable(f"waiting for {_key_wanted(endpoint)}")
        body = json.dumps(request).encode()
        price = prices.charged(self.config, endpoint, self._served.get(endpoint.name))
        reading = min(len(body) / BYTES_PER_TOKEN, LARGEST_INPUT)
        estimate = price.cost(reading, USUAL_OUTPUT) if price else None
        assumed = bool(price and price.assumed)
        for attempt in range(ATTEMPTS):
            self._yield_to_live_traffic(endpoint)
            call = self._ledger.charge(
                self.run, role, endpoint.name, estimate, assumed=assumed, retry=attempt > 0
            )
            time.sleep(max(0, max(call.sent_at, self._resume_at) - time.time()))
            sent_at = time.monotonic()
            response = transport.send(endpoint, wire, body)
            if response.status == 200:
                reply = self._read(role, wire, response)
                reply.latency_ms = 1000 * (time.monotonic() - sent_at)
                self._settle(call, endpoint, reply, reading)
                return reply
            if response.status != NO_REPLY:
                self._ledger.settle(call, 0)
            if cause_of(response) is not Cause.PASSING:
                break
            self._back_off(attempt, response.retry_after)
        raise self._failure(role, endpoint, response)

    def _read(self, role: Role, wire: Wire, response: Response) -> Reply:
        reply = read_reply(wire, response.body)
        if reply.failed or not (reply.said or reply.finish_reason):
            message = f"the {role} sent no completion: {response.complaint}"
            raise self._one_more_failure(role, message)
        self._failures[role] = 0
        reply.model_version = response.headers.get(transport.SERVED_MODEL) or reply.model_version
        return reply

    def _settle(self, call: Call, endpoint: Endpoint, reply: Reply, reading: float) -> None:
        """Price a call by the model that answered. A count that it didn't give stays estimated."""
        self._served[endpoint.name] = reply.model_version
        if price := prices.charged(self.config, endpoint, reply.model_version):
            usd = price.of_reply(reply, reading, USUAL_OUTPUT)
            self._ledger.settle(call, usd, assumed=price.assumed)

    def _back_off(self, attempt: int, retry_after: float | None) -> None:
        delay = retry_after or FIRST_BACKOFF * 2**attempt * random.uniform(0.5, 1.5)
        self._resume_at = max(self._resume_at, time.time() + min(delay, LONGEST_BACKOFF))

    def _yield_to_live_traffic(self, endpoint: Endpoint) -> None:
        """While the application's own requests are rate limited there, add nothing to the load.

        Watching doesn't wait, since other routes are behind it and it soon comes round again.
        """
        server = endpoint.server
        give_up_at = time.time() + (0 if self.run.kind == WATCH else LONGEST_YIELD)
        with self._looking:
            if time.time() - self._looked_at.get(server, 0) < 1:
                return
            while server in self._throttled_servers():
                if time.time() >= give_up_at:
                    raise Throttled("the upstream keeps answering live traffic with 429")
                time.sleep(1)
            self._looked_at[server] = time.time()

    def _throttled_servers(self) -> set[str | None]:
        models = throttled_models(self._store, QUIET_AFTER_LIVE_429)
        return {endpoints.listed(self.config, model).server for model in models}

    def _failure(
        self, role: Role, endpoint: Endpoint, response: Response
    ) -> CallFailed | Unreachable:
        who, status, said = f"the {role} {endpoint.model!r}", response.status, response.complaint
        if endpoint.key and len(endpoint.key) >= SHORTEST_KEY:
            said = said.replace(endpoint.key, "[key]")
        message = f"{who} {'gave no reply' if status == NO_REPLY else f'answered {status}'}: {said}"
        match cause_of(response):
            case Cause.KEY:  # Its message may quote part of the key.
                usual = f"{endpoint.provider}_API_KEY".upper() if endpoint.provider else None
                variable = usual if endpoint.key_env is None else endpoint.key_env
                fix = f"check {variable}" if variable else "set api_key_env"
                return KeyRefused(f"{who} refused the key for background calls: {fix}")
            case Cause.CREDIT:
                return Unreachable(f"{who} is out of credit: {said}")
            case Cause.MODEL:
                return Unreachable(message)
            case Cause.FLAGGED:
                return Rejected(f"{who} flagged the request: {said}", status)
            case Cause.REQUEST:
                return Rejected(message, status)
            case Cause.PASSING | Cause.FORBIDDEN:
                return self._one_more_failure(role, message)

    def _one_more_failure(self, role: Role, message: str) -> CallFailed | Unreachable:
        self._failures[role] += 1
        return (Unreachable if self._failures[role] >= FAILURES_IN_A_ROW else CallFailed)(message)


def _cap_field(endpoint: Endpoint) -> str:
    """OpenAI's reasoning models refuse `max_tokens`, and Ollama ignores what replaced it."""
    maker = endpoint.seller or catalog.row(endpoint.model).get("litellm_provider")
    return OPENAI_CAP if endpoint.provider or maker in ("openai", "azure") else "max_tokens"


def _key_wanted(endpoint: Endpoint) -> str:
    return f"a key for background calls to {endpoint.model}: set {endpoint.key_env}"
