"""One logged request: what was sent, what was changed and why, and how it was scored."""

from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct

from gateway.errors import CausewayError, NotFound
from gateway.llm.cases import Case, NotReplayable
from gateway.store.learning import experiments, replays
from gateway.store.log import pages, reactions, requests
from gateway.store.log.pages import Scored
from gateway.store.log.reactions import Reaction
from gateway.store.protocol import Store
from gateway.store.records import Feedback, Request
from gateway.views.figures import percent, points
from gateway.views.misses import REASONS
from gateway.views.problems import ProblemView, of_request
from gateway.views.reactions import described
from policies.variants.tree import BASELINE
from reward.checks import CUT_SHORT


class RequestView(Struct, frozen=True):
    request: Request
    """Without its body, which is in `body` as text."""
    body: str
    why: str
    outcomes: list[Scored]
    feedback: list[Feedback]
    """The newest first."""
    reaction: Reaction | None
    reaction_read: str
    """What came after the reply and how it was read, in words."""
    failed_steps: dict[str, str]
    """The replies of its conversation that something found fault with, and why."""
    problem: ProblemView | None
    cut_off: bool
    unreplayable: str | None
    """Why it can't be replayed, in words that follow "such requests"."""


def find(store: Store, id: str) -> Request:
    """By Causeway's id or the reply's own, or the last with a client's id."""
    if not (found := requests.load(store, [id])):
        named = requests.find(store, id) or requests.find_by_client(store, id)[-1:]
        found = requests.load(store, [each.id for each in named])
    if not found:
        raise NotFound(f"no request has the id {id!r}")
    if len(found) > 1:
        raise CausewayError(f"several replies have the id {id!r}: use x-causeway-request-id")
    return found[0]


def request_view(store: Store, id: str) -> RequestView:
    request = find(store, id)
    drawn = reactions.load(store, pages.conversation(store, request.conversation))
    reaction = drawn.get(request.id)
    return RequestView(
        msgspec.structs.replace(request, body=b""),
        indented(request.body),
        why(request, _expected_effect(store, request)),
        pages.outcomes(store, request.id),
        pages.feedback(store, request.id),
        reaction,
        described(reaction) if reaction else "",
        {id: each.cause for id, each in drawn.items() if each.failed},
        of_request(store, request.id),
        request.finish_reason in CUT_SHORT,
        _unreplayable(store, request),
    )


def _unreplayable(store: Store, request: Request) -> str | None:
    try:
        Case.logged(request, None, partial(replays.earlier_turn, store, key_hash=request.key_hash))
    except NotReplayable as reason:
        return str(reason)
    return None


def why(request: Request, effect: float | None = None) -> str:
    """The request's assignment, in sentences."""
    sentences = [_assignment(request)]
    if effect is not None:
        sentences.append(f"It expects {points(effect)} points over the baseline here.")
    if request.arm and not request.first_turn:
        sentences.append("The draw was made on the conversation's first turn, and holds for all.")
    elif request.arm and request.propensity < 1:
        sentences.append(f"The chance of this prompt was {percent(request.propensity)}.")
    if request.missed and not request.refused:
        sentences.append(f"It couldn't be rewritten: it {REASONS[request.missed]}.")
    if request.refused:
        sentences.append("The upstream refused the variant, so the baseline was sent in its place.")
    return " ".join(sentences)


def _assignment(request: Request) -> str:
    match request.arm:
        case "pinned" | "explore" | "serving" | "testing" if request.missed and not request.refused:
            return f"The conversation had been drawn for the {request.arm} arm."
        case "holdout":
            return "The conversation was drawn for the holdout, which always gets the baseline."
        case "pinned":
            return f"An operator had pinned variant {request.variant}."
        case "explore":
            return f"The conversation was drawn to explore variant {request.variant}."
        case "serving" | "testing":
            role = "being served" if request.arm == "serving" else "under test"
            choice = f"picked variant {request.variant}"
            if request.variant == BASELINE:
                choice = "found nothing credibly better than the baseline"
            return f"Release {request.release}, {role} at the time, {choice} for this query."
    return (
        "The request was in no test, so it kept the baseline. That happens while a route has "
        "nothing to try, is paused or only observes."
    )


def _expected_effect(store: Store, request: Request) -> float | None:
    """The release's estimate for this query, unless that would take loading the embedder."""
    if request.release is None or request.variant == BASELINE or not request.first_turn:
        return None
    with suppress(NotFound, ValueError):
        release = experiments.load_release(store, request.route, request.release)
        if release.effects and not release.effects.full:
            variant, effect = release.suggest(request.query)
            return effect if variant and variant.id == request.variant else None
    return None


def indented(body: bytes) -> str:
    """Indenting multiplies a deeply nested body's size, so only a small one is indented."""
    if len(body) < 100_000 and body.count(b"[") + body.count(b"{") < 1000:
        with suppress(msgspec.DecodeError, RecursionError):
            body = msgspec.json.format(body, indent=2)
    return body.decode(errors="replace")
