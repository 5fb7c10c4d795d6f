"""Tool results as reactions. A step whose results were fine draws none."""

import functools
import re
from collections.abc import Collection, Iterator
from itertools import groupby

from gateway.llm.cases import client_request
from gateway.scoring import episodes
from gateway.scoring.episodes import Episode
from gateway.scoring.reactions import faults, unmarked
from gateway.scoring.reactions.faults import Verdict
from gateway.store.log import bodies, readings, requests
from gateway.store.log.reactions import LONGEST_TEXT, Reaction
from gateway.store.log.readings import Reading
from gateway.store.protocol import Store
from gateway.wire.formats import FORMATS

LOOKBACK = 6
"""Replies. A later call explains an error only within so many."""

_BETWEEN_DIGITS = re.compile(r"(?<=\d)[ ,.-](?=\d)")


class Results:
    """Those that some new requests bring. A later one can change the verdict on an earlier."""

    def __init__(self, store: Store, reading: Reading, ids: Collection[str], since: float) -> None:
        self._store, self._reading, self._since = store, reading, since
        found = episodes.answered_by(store, ids, LOOKBACK, since - readings.LONGEST_PAUSE)
        self._episodes = {id: each for id, each in found.items() if not _is_an_answer(each)}
        self._told = functools.cache(self._all_told)

    def __contains__(self, id: str) -> bool:
        """Whether this request's tool turns are the results of real tools."""
        return id in self._episodes

    def reactions(self) -> Iterator[Reaction]:
        verdicts = {v.step.request_id: v for e in self._episodes.values() for v in self._judge(e)}
        replies = readings.replies(self._store, verdicts, self._since)
        for id, (step, error, cause, wanted, tools) in verdicts.items():
            if id in replies:
                yield Reaction(
                    *replies[id],
                    kind="tool",
                    voice="tool",
                    next_id=step.next_id,
                    said=(step.result or "") if error else "",
                    failed=bool(cause),
                    cause=cause,
                    wanted=wanted[:LONGEST_TEXT],
                    tools=" ".join(tools),
                )

    def _judge(self, episode: Episode) -> Iterator[Verdict]:
        """One verdict for a reply: on its first call that was wrong, or else that met an error."""
        # The first of a full window is there only to show what came before the second.
        judged = episode.request_ids[len(episode.request_ids) == LOOKBACK :]
        steps = [step for step in episode.steps if not (step.tool and step.tool.takes_the_answer)]
        steps = [unmarked.marked(self._reading, step) for step in steps]
        verdicts = faults.judge(steps, lambda step: self._told(step.request_id))
        for id, own in groupby(verdicts, lambda verdict: verdict.step.request_id):
            worst = max(own, key=lambda verdict: (bool(verdict.cause), bool(verdict.error)))
            if id in judged and (worst.cause or worst.error):
                yield worst

    def _all_told(self, request_id: str) -> str | None:
        since = self._since - readings.LONGEST_PAUSE
        for request in requests.each(self._store, [request_id], ends=True, since=since):
            wire, body = FORMATS[request.wire], client_request(request)
            turns, kept = wire.turns(body), wire.previous(body) or body.get("conversation")
            if not (kept or len(turns) >= bodies.LAST or any(t.attachments for t in turns)):
                text = " \n ".join(turn.text for turn in turns if turn.role != "assistant")
                return _BETWEEN_DIGITS.sub("", text)
        return None


def _is_an_answer(episode: Episode) -> bool:
    last = [step for step in episode.steps if step.request_id == episode.request_ids[-1]]
    return any(step.tool and step.tool.takes_the_answer for step in last)
