"""Telling a Slack-compatible webhook of the events that an operator would want to hear of."""

import html
import json
import logging
import time
from contextlib import suppress
from types import MappingProxyType
from urllib.parse import urlencode

from msgspec.structs import replace

from gateway.config import Config
from gateway.errors import NotFound
from gateway.learner.problems import naming
from gateway.llm.http import fetch
from gateway.store.learning import experiments, outbox, problems
from gateway.store.learning.events import Event
from gateway.store.protocol import Store
from gateway.views.standing import standing

log = logging.getLogger(__name__)

HEADLINES = MappingProxyType(
    {
        "promoted": "Promotion",
        "withdrawn": "Withdrawal",
        "resumed": "Release resumed",
        "expired": "Release expired",
        "rollback": "Rollback",
        "upgrade": "Model change",
        "upgrade_done": "Upgrade finished",
        "retiring": "Model retiring",
        "compared": "Models compared",
        "variant_held": "Approval needed",
        "problem_new": "New problem",
        "problem_rising": "Rising problem",
        "disk_low": "Disk filling",
        "budget_spent": "Budget spent",
    }
)
TIMEOUT = 5.0
LEASE = 60.0
STALE_AFTER = 86_400.0
LONGEST_TEXT = 2000
_BAD_MESSAGE = (400, 413, 422)  # sending it again would only hold up the events behind it


def deliver(store: Store, config: Config, now: float | None = None) -> None:
    """Post the oldest unsent event. Called each second, this keeps within Slack's rate limit.

    An event is posted twice only if its learner dies, or the answer is lost, after it arrived.
    """
    if config.notify.webhook is None:
        return
    now = now or time.time()
    claimed = outbox.claim(store, HEADLINES, since=now - STALE_AFTER, now=now, until=now + LEASE)
    if claimed is None:
        return
    event, failures = claimed
    body = json.dumps(message(_titled(store, event), config, _now(store, config, event))).encode()
    status = fetch(config.notify.webhook.get_secret_value(), body, timeout=TIMEOUT).status
    if 200 <= status < 300:
        outbox.finish(store, event)
    elif status in _BAD_MESSAGE:
        log.warning("The webhook refused event %s with %s; it is dropped", event.id, status)
        outbox.finish(store, event)
    else:
        wait = min(2.0 ** min(failures + 1, 10), outbox.LONGEST_WAIT)
        log.warning("The webhook gave %s; trying again in %.0f s", status or "no answer", wait)
        outbox.hold(store, now + wait, failures + 1)


def message(event: Event, config: Config, now: str = "") -> dict[str, object]:
    """Slack's `text`, with the event's own fields beside it for receivers that are programs."""
    where = event.route and f" on {event.route}"
    text = _inert(f"{HEADLINES[event.kind]}{where}. {event.reason}"[:LONGEST_TEXT])
    text += now and f"\nNow: {_inert(now)}"
    if config.notify.console_url and event.kind == "compared":
        text += f"\n{config.notify.console_url}/upgrades"
    elif config.notify.console_url and (problem := _problem_of(event)):
        text += f"\n{config.notify.console_url}/problem?id={problem}"
    elif config.notify.console_url and event.route:
        text += f"\n{config.notify.console_url}/route?{urlencode({'name': event.route})}"
    fields = ("id", "created_at", "route", "model", "kind", "release", "variant")
    return {
        "text": text,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "event": {name: getattr(event, name) for name in fields},
    }


def _problem_of(event: Event) -> str | None:
    return event.id.partition(" ")[0] if event.kind.startswith("problem_") else None


def _titled(store: Store, event: Event) -> Event:
    """A title is made of users' words, so it goes in the message and never in the stored event."""
    found = [p for p in problems.of_route(store, event.route) if p.id == _problem_of(event)]
    title = "".join(f"“{each}”. " for each in naming.titles(store, found).values())
    return replace(event, reason=title + event.reason)


def _now(store: Store, config: Config, event: Event) -> str:
    """What the route's users get as the message is posted, in the words of every screen."""
    with suppress(NotFound):
        return standing(store, config, experiments.load(store, event.route, event.model)).summary
    return ""


def _inert(text: str) -> str:
    """Slack reads `<...>` as a mention or a link, and servers that imitate it read `@name`."""
    return html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
