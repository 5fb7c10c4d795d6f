CREATE VIEW runs AS
SELECT id, route, model, kind, status, model_version, subject_calls, writer_calls, judge_calls,
       to_timestamp(started_at) AS started_at, to_timestamp(finished_at) AS finished_at, error
FROM jobs
WHERE status <> 'queued';

CREATE VIEW requests AS
SELECT r.id, to_timestamp(r.created_at) AS created_at, r.route, r.model, r.model_version, r.query,
       baseline.text AS baseline, prompt.text AS prompt, r.variant, r.propensity, r.reply,
       r.input_tokens, r.output_tokens, r.ended, r.status, r.wire, r.conversation, r.end_user,
       r.arm, r.release, r.chances, r.refused, r.reply_id, r.tool_calls, r.finish_reason,
       r.cached_tokens, r.latency_ms
FROM request_log r
LEFT JOIN texts baseline ON baseline.hash = r.baseline_hash
LEFT JOIN texts prompt ON prompt.hash = r.prompt_hash;

-- A live reply shows one outcome: a person's score if it has one, else its latest scorer's.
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
        ORDER BY request_id, scorer = 'feedback' DESC, created_at DESC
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
