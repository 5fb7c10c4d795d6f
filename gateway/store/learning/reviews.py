"""What lies behind a variant: the failures that it was written from, and the test that it took."""

from msgspec import Struct, convert

from gateway.store.engines import long_texts
from gateway.store.protocol import Store

LOOKED_AT = 2000


class Taught(Struct, frozen=True):
    request_id: str
    query: str
    cause: str


def taught(store: Store, route: str, variant: str, limit: int) -> list[Taught]:
    """One for each stated cause, the commonest first."""
    sql = f"""
        WITH failed AS (
            SELECT request_id, cause, created_at FROM reactions WHERE route = ? AND failed
            ORDER BY created_at DESC LIMIT {LOOKED_AT}
        ), shown AS (
            SELECT request_id, left(query, 300) AS query, cause,
                   count(*) OVER (PARTITION BY cause) AS times,
                   row_number() OVER (PARTITION BY cause ORDER BY failed.created_at) AS place
            FROM failed JOIN request_log ON id = request_id
            WHERE route = ? AND {long_texts.md5("query")} IN (
                SELECT query_hash FROM sources WHERE route = ? AND variant = ?)
        )
        SELECT request_id, query, cause FROM shown WHERE place = 1
        ORDER BY times DESC, cause LIMIT ?"""
    return convert(store.query(sql, [route, route, route, variant, limit]), list[Taught])


def last_test(store: Store, route: str, variant: str) -> str | None:
    """The last run to replay it on unseen queries."""
    sql = """
        SELECT run FROM replays WHERE route = ? AND variant = ? AND purpose = 'admit'
        ORDER BY created_at DESC LIMIT 1"""
    return next((row["run"] for row in store.query(sql, [route, variant])), None)
