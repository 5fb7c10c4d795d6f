CREATE INDEX ON failures (route, created_at);
CREATE INDEX ON failures (problem, created_at);
CREATE INDEX ON failures (next_id) WHERE next_id IS NOT NULL;
