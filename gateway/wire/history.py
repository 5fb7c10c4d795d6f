"""What has been said in a conversation, as checksums that survive a client's sending it back.

An utterance is a reply, or all that the user wrote between two replies. A model's thinking, a
harness's additions and tools' results are no part of any, since clients drop or edit those.
"""

import zlib
from collections.abc import Sequence

from msgspec import Struct

from gateway.wire.entries import Entry
from gateway.wire.reply import Reply, said
from reward.replies import without_thinking

DEPTH, HEAD = 6, 10
"""A conversation is known by this many of its last utterances, and of its first entries."""
TELLING_CHARS, TELLING_UTTERANCES = 200, 4
"""Two conversations seldom share this much by chance."""


class History(Struct, gc=False):
    query: str = ""
    """The user's last message."""
    opening: str = ""
    """The user's first."""
    new: tuple[int, ...] = ()
    """The user's utterance since the last reply, if there is one."""
    earlier: tuple[int, ...] = ()
    """The last reply and the utterances before it, newest first."""
    telling: int = 0
    """How many of `earlier` set the conversation apart, or 0 if all of them are too few."""
    head: int = 0
    """Of the user's messages and attachments among the first entries."""
    head_before: int = 0
    """The same, of those that came before the last reply."""
    has_user: bool = False
    called: bool = False
    """The last reply called a tool."""
    begun: str | None = None
    """The text of a last assistant turn that nothing follows, which the reply will continue."""

    @classmethod
    def asking(cls, query: str, attached: int = 0) -> "History":
        checksum = _checksum(query)
        return cls(query, query, (checksum,), head=checksum + attached, has_user=True)

    @property
    def answered(self) -> bool:
        """An assistant turn with nothing before it is the application's own greeting or summary."""
        return len(self.earlier) > 1 or self.called

    def after(self, reply: Reply) -> tuple[int, ...]:
        """`earlier`, as the request that follows this reply will have it."""
        text = reply.commentary + reply.text
        calls = [call.id for call in reply.calls] if reply.calls else ()
        if self.begun is not None:
            return _checksum(_heard(self.begun + text, calls)), *self.earlier[1:]
        return (_checksum(_heard(text, calls)), *self.new, *self.earlier)[:DEPTH]


def read(entries: Sequence[Entry]) -> History:
    """Reads backwards, and skips a long conversation's middle."""
    opens = 0 < len(entries) <= 2 and entries[-1].role == "user"
    if opens and (len(entries) == 1 or entries[0].role == "system"):  # The usual first turn.
        return History.asking(*entries[-1].from_user(entries[0]) or ("",))
    history = History()
    asked: list[str] = []  # the user's messages since the reply that is read next
    earlier: list[str] = []
    end = len(entries)
    while end:
        if end > HEAD and len(earlier) >= DEPTH and history.has_user:
            end = HEAD
        end, entry = end - 1, entries[end - 1]
        if entry.role == "user":
            if message := entry.from_user(entries[max(end - 1, 0)]):
                words, attached = message
                if not history.has_user:
                    history.query, history.has_user = words, True
                history.opening = words
                asked.insert(0, words)
                if end < HEAD:
                    history.head += (checksum := _checksum(words) + attached)
                    history.head_before += checksum if earlier else 0
        elif len(earlier) < DEPTH and entry.by_assistant:
            # One reply is one Chat message, but may be several Responses items.
            words, calls, last = entry.text if entry.role else "", entry.call_ids, end
            while end and (entry := entries[end - 1]).by_assistant:
                end, calls = end - 1, entry.call_ids + calls
                words = entry.text + words if entry.role else words
            if not earlier:
                history.new, history.called = _joined(asked), any(calls)
                history.begun = words if last == len(entries) - 1 else None
            elif asked:
                earlier.append("\n".join(asked))
            earlier.append(_heard(words, calls))
            asked = []
    if not earlier:
        history.new = _joined(asked)
        return history
    if asked:
        earlier.append("\n".join(asked))
    history.earlier = tuple(map(_checksum, earlier[:DEPTH]))
    history.telling = _telling(earlier, history.called)
    return history


def _telling(utterances: list[str], called: bool) -> int:
    chars = len(utterances[0])
    for count, text in enumerate(utterances[1:], 2):
        if called or count == TELLING_UTTERANCES or (chars := chars + len(text)) >= TELLING_CHARS:
            return count
    return 0


def _joined(messages: list[str]) -> tuple[int, ...]:
    return (_checksum("\n".join(messages)),) if messages else ()


def _heard(text: str, call_ids: Sequence[str | None]) -> str:
    text = without_thinking(text)
    return said(text, call_ids) if any(call_ids) else text


def _checksum(text: str) -> int:
    return zlib.crc32(text.strip().encode(errors="surrogatepass"))
