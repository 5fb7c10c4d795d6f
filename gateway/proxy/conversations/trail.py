"""The hashes by which a request that brings its history finds the turn before it."""

import hashlib

from msgspec import Struct, msgpack

from gateway.store.log.conversations import ENDING_CHARS, Wanted
from gateway.wire.history import History
from gateway.wire.reply import Reply
from gateway.wire.request import Parsed

_STEP_CHARS = 6
_ENCODE = msgpack.Encoder().encode


class Trail(Struct, gc=False):
    """A request's history, and whose it is. Two callers' conversations never have a hash in common.

    A turn's `exchange` spells its conversation backwards: the last two utterances, then each of a
    few before them, then its head. So a history that has lost its first turns spells its start.
    """

    history: History
    caller: bytes
    named: bool
    """The client says which conversation or end user it is."""
    asked: str
    """The same for a request that is sent again, to regenerate its reply or after an error."""

    @classmethod
    def of(
        cls, request: Parsed, label: str | None, key: bytes | None, end_user: str | None
    ) -> "Trail":
        history = request.history
        caller = _ENCODE(label or (key, end_user))
        said = _ENCODE((request.previous_id, history.new, history.earlier, history.head))
        asked = hashlib.blake2b(caller + said, digest_size=8).hexdigest()
        return cls(history, caller, bool(label or end_user), asked)

    def wanted(self) -> Wanted:
        history = self.history
        exact = self._spell(history.earlier, history.head_before)
        visible = exact[:-_STEP_CHARS]
        steps = (history.telling or len(history.earlier)) - 2
        least = visible[: ENDING_CHARS + _STEP_CHARS * max(steps, 0)]
        return Wanted(exact, visible, least, self.asked, bool(history.telling))

    def exchange(self, reply: Reply) -> str:
        """What the request that follows this reply will want."""
        return self._spell(self.history.after(reply), self.history.head)

    def _spell(self, utterances: tuple[int, ...], whole: int) -> str:
        ending = self.caller + _ENCODE(utterances[:2])
        hasher = hashlib.blake2b(ending, digest_size=ENDING_CHARS // 2)
        spelled = hasher.hexdigest()
        for number in (*utterances[2:], whole):
            hasher.update(_ENCODE(number))
            spelled += hasher.hexdigest()[:_STEP_CHARS]
        return spelled
