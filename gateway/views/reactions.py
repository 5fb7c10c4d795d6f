"""Reactions as an operator sees them: one reply's, and how a route's are being read."""

from types import MappingProxyType

from msgspec import Struct

from gateway.store.log import readings
from gateway.store.log.reactions import Kind, Reaction
from gateway.store.protocol import Store
from gateway.views.figures import percent

_WHAT = MappingProxyType[Kind, str](
    {
        "validator": "The application's validator rejected it",
        "schema": "It breaks the schema that it was given",
        "regenerated": "The user asked for another",
        "tool": "A tool's result shows that its call was wrong",
        "message": "The user wrote back",
    }
)


class Reactions(Struct, frozen=True):
    """How a route is learning from reactions."""

    decide: bool = False
    """A reply that draws no complaint counts too."""
    resting: bool = False
    sampled: float = 1.0
    """The share of conversations that is counted at present."""
    reader_fault: str = ""

    @property
    def sentence(self) -> str:
        if not self.decide:
            return ""
        share = (
            "every conversation" if self.sampled == 1 else f"a sample of {percent(self.sampled)}"
        )
        rest = " It rests until failures rise." if self.resting else ""
        return f"It learns from the reactions in {share}.{rest}"


def of_route(store: Store, route: str) -> Reactions:
    reading, fault = readings.load(store, route), ""
    if (exam := reading.exam) and exam.flaw:
        fault = f"a model that can read reactions: {exam.model} {exam.flaw}"
        fault += ", so name a larger one with --judge"
    return Reactions(reading.decides, reading.pace.rest is not None, reading.chance, fault)


def described(reaction: Reaction) -> str:
    """What came after a reply and how it was read, in a sentence or two."""
    what = _WHAT[reaction.kind]
    if reaction.kind != "message":
        return f"{what}."
    if reaction.reader is None:
        return f"{what}. The message hasn't been read."
    verdict = {True: "a complaint", False: "no complaint", None: "nothing that it could score"}
    return f"{what}. {reaction.reader} read the message, and found {verdict[reaction.failed]}."
