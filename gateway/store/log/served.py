"""The scored replies that a model gave with the prompts that most users got."""

from gateway.store.log.counting import COUNTS
from gateway.store.protocol import Store
from policies.variants.tree import BASELINE

LAST = 500


def last(
    store: Store,
    route: str,
    model: str,
    version: str | None,
    release: int | None,
    pin: str | None,
    *,
    before: float,
) -> list[str]:
    """The latest ones' ids: under the pin, else the release, else the baseline."""
    column, value = ("release", release) if release and not pin else ("variant", pin or BASELINE)
    sql = f"""
        SELECT id FROM request_log
        WHERE route = ? AND model = ? AND created_at < ? AND {column} = ?
          AND coalesce(?, model) IN (model_version, model)
          AND id IN (SELECT request_id FROM outcomes WHERE route = ? AND {COUNTS})
        ORDER BY created_at DESC LIMIT {LAST}"""
    return [row["id"] for row in store.query(sql, [route, model, before, value, version, route])]
