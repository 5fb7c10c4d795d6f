"""The turns that this gateway's workers have lately served."""

from itertools import islice

import msgspec

from gateway.proxy.conversations.board import Board
from gateway.store.log.conversations import ENDING_CHARS, MOST_ALIKE, Link, Match, Turn, Wanted

_LARGEST_POST = 64 << 10  # a client chooses the model's name, and mustn't flush the board with it
_ENCODE, _DECODE = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Turn).decode


class Posted:
    def __init__(self, board: Board) -> None:
        self._board = board

    def add(self, turn: Turn) -> bool:
        """Whether it was of a size to keep."""
        if len(post := _ENCODE(turn)) > _LARGEST_POST:
            return False
        keys = [("conversation", turn.conversation)]
        if turn.id:
            keys.append(("id", turn.id))
        if turn.reply_id:
            keys.append(("id", turn.reply_id))
        if turn.client_id:
            keys.append(("client_id", turn.client_id))
        if turn.exchange:
            keys.append(("ending", turn.exchange[:ENDING_CHARS]))
        with self._board:
            self._board.post(keys, post)
        return True

    def named(self, link: Link, name: str) -> list[Turn]:
        """Newest first."""
        with self._board:
            return list(map(_DECODE, islice(self._board.read((link, name)), MOST_ALIKE)))

    def latest(self, link: Link, name: str, route: str, model: str) -> Turn | None:
        """The latest turn of this name, on this route and model if any was."""
        elsewhere = None
        with self._board:
            for turn in map(_DECODE, islice(self._board.read((link, name)), MOST_ALIKE)):
                if link == "id" or turn.holds_for(route, model):
                    return turn
                elsewhere = elsewhere or turn
        return elsewhere

    def match(self, wanted: Wanted, *, claim: bool) -> Match | None:
        """The turn that a request follows. Once claimed, no worker takes it for unclaimed."""
        board, least = self._board, wanted.least.encode()
        best, best_rank = None, tuple[bool, ...]()
        with board:
            for post in islice(board.read(("ending", wanted.exact[:ENDING_CHARS])), MOST_ALIKE):
                if least not in post:
                    continue
                turn = _DECODE(post)
                claimed_by = next(board.read(("claimed", turn.id or "")), None)
                match = Match(turn, claimed_by.decode() if claimed_by else None)
                if (rank := match.rank(wanted)) > best_rank:
                    best, best_rank = match, rank
                    if all(rank[:3]):
                        break
            if claim and best and best.claimed_by is None:
                board.post([("claimed", best.turn.id or "")], wanted.asked.encode())
        return best
