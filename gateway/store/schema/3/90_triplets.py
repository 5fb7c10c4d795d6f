"""In the `triplets` view, a live reply shows the outcome that counts.

The view keeps the ranks that it was made with, so a format that changes them makes it again.
"""

from gateway.store.log.counting import COUNTS, LEADER_FIRST
from gateway.store.protocol import Store

VIEW = f"""
CREATE VIEW triplets AS
SELECT t.route, t.query, texts.text AS prompt, t.outcome, t.model_version, t.source, t.scorer,
       t.variant, t.propensity, t.id, to_timestamp(t.created_at) AS created_at
FROM (
    SELECT r.route, r.query, r.prompt_hash, o.outcome, r.model_version, 'live' AS source, o.scorer,
           r.variant, r.propensity, r.id, r.created_at
    FROM request_log r
    JOIN (
        SELECT DISTINCT ON (request_id) request_id, scorer, outcome
        FROM outcomes WHERE {COUNTS} ORDER BY request_id, {LEADER_FIRST}
    ) o ON o.request_id = r.id
    UNION ALL
    SELECT route, query, prompt_hash, outcome, model_version, 'replay', scorer,
           variant, NULL, id, created_at
    FROM replays
    WHERE outcome IS NOT NULL
    UNION ALL
    SELECT route, query, prompt_hash, outcome, nullif(model, ''), 'import', NULL,
           NULL, NULL, id, created_at
    FROM imports
) t
LEFT JOIN texts ON texts.hash = t.prompt_hash"""


def migrate(store: Store) -> None:
    store.execute("DROP VIEW triplets")
    store.execute(VIEW)
