"""Which requests make up an episode: one query, and each turn that an agent took for it."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from gateway.store.protocol import Store

LATEST = 20_000


class _Link(NamedTuple):
    id: str
    follows: str | None
    called: bool
    query: str


class Chains:
    """The requests of some conversations, each joined to the one whose tool calls it answers."""

    def __init__(self, store: Store, ids: Collection[str], since: float = 0) -> None:
        sql = """
            SELECT id, follows, tool_calls IS NOT NULL AS called, left(query, 300) AS query
            FROM request_log WHERE created_at >= ? AND conversation IN (
                SELECT conversation FROM request_log WHERE id = ANY(?) AND created_at >= ?)
            ORDER BY ended = 'completed', created_at"""
        rows = store.query(sql, [since, list(ids), since]) if ids else []
        self._links = {row["id"]: _Link(**row) for row in rows}
        self._answers: dict[str, list[str]] = defaultdict(list)
        for link in self._links.values():
            if (caller := self._links.get(link.follows or "")) and caller.called:
                self._answers[caller.id].append(link.id)

    def before(self, id: str, most: int | None = None) -> list[str]:
        """The episode's requests up to this one, oldest first. Empty for one that isn't logged."""
        chain = [id] if id in self._links else []
        while chain and len(chain) != most and (earlier := self.answered(chain[-1])):
            if self._asks_anew(chain[-1], earlier):
                break
            chain.append(earlier)
        return chain[::-1]

    def whole(self, id: str) -> list[str]:
        """With the requests after it. Where a turn was sent again, the last try counts."""
        chain = self.before(id)
        while chain and (later := self.answer(chain[-1])):
            if self._asks_anew(later, chain[-1]):
                break
            chain.append(later)
        return chain

    def has_calls(self, id: str) -> bool:
        return any(self._links[each].called for each in self.before(id, 2))

    def answered(self, id: str) -> str | None:
        """The request whose tool calls this one brings the results of."""
        link = self._links.get(id)
        return link.follows if link and link.follows in self._answers else None

    def answer(self, id: str) -> str | None:
        """The request that brings the results of this one's calls."""
        return self._answers[id][-1] if id in self._answers else None

    def _asks_anew(self, id: str, earlier: str) -> bool:
        """A turn that brings only results may have reached the log before its query did."""
        ours, theirs = self._links[id].query, self._links[earlier].query
        return bool(ours) and ours != theirs


class Totals(NamedTuple):
    """Of the episodes in one arm. A step is one request."""

    arm: str | None
    episodes: int
    steps: int
    errors: int
    """Steps whose tool returned an error, whoever's fault it was."""
    wrong: int
    """Steps whose call was at fault."""
    input_tokens: int
    output_tokens: int
    cached_tokens: int


def totals(store: Store, route: str, model: str, since: float) -> list[Totals]:
    """Of the route's latest requests. Empty if none of them called a tool."""
    sql = f"""
        WITH latest AS (
            SELECT id, follows, arm, left(query, 300) AS query, tool_calls IS NOT NULL AS called,
                   input_tokens, output_tokens, cached_tokens
            FROM request_log
            WHERE route = ? AND model = ? AND created_at >= ? AND ended = 'completed'
            ORDER BY created_at DESC LIMIT {LATEST}
        )
        SELECT r.arm, count(*) FILTER (WHERE caller.id IS NULL) AS episodes, count(*) AS steps,
               count(*) FILTER (WHERE kind = 'tool' AND said <> '') AS errors,
               count(*) FILTER (WHERE r.called AND failed AND kind <> 'message') AS wrong,
               sum(r.input_tokens) AS input_tokens, sum(r.output_tokens) AS output_tokens,
               sum(r.cached_tokens) AS cached_tokens, bool_or(r.called) AS called
        FROM latest AS r
        LEFT JOIN latest AS caller
            ON caller.id = r.follows AND caller.called AND r.query IN (caller.query, '')
        LEFT JOIN reactions ON request_id = r.id
        GROUP BY r.arm"""
    rows = store.query(sql, [route, model, since])
    if not any(row["called"] for row in rows):
        return []
    return [Totals(row["arm"], *(int(row[n] or 0) for n in Totals._fields[1:])) for row in rows]
