DROP VIEW triplets;

-- A live reply shows the outcome that counts, in the order of `log/counting.py`.
CREATE VIEW triplets AS
SELECT t.route, t.query, texts.text AS prompt, t.outcome, t.model_version, t.source, t.scorer,
       t.variant, t.propensity, t.id, to_timestamp(t.created_at) AS created_at
FROM (
    SELECT r.route, r.query, r.prompt_hash, o.outcome, r.model_version, 'live' AS source, o.scorer,
           r.variant, r.propensity, r.id, r.created_at
    FROM request_log r
    JOIN (
        SELECT DISTINCT ON (request_id) request_id, scorer, outcome
        FROM outcomes
        WHERE outcome IS NOT NULL AND scorer NOT LIKE 'check:%'
        ORDER BY request_id, CASE
            WHEN scorer = 'feedback' THEN 1
            WHEN split_part(scorer, ':', 1)
                IN ('exact', 'f1', 'contains', 'choice', 'number', 'fields', 'assertions') THEN 2
            WHEN split_part(scorer, ':', 1) = 'reaction' THEN 4
            WHEN scorer LIKE 'judge:%' THEN 5
            ELSE 3
        END, created_at DESC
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
LEFT JOIN texts ON texts.hash = t.prompt_hash;
