CREATE VIEW runs AS
SELECT id, route, model, kind, status, model_version, subject_calls, writer_calls, judge_calls,
       to_timestamp(started_at) AS started_at, to_timestamp(finished_at) AS finished_at, error
FROM jobs
WHERE status <> 'queued';
