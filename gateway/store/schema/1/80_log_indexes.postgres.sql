-- DuckDB scans a column faster than it could keep an index up to date. PostgreSQL needs these.
CREATE INDEX ON request_log (id);
CREATE INDEX ON request_log (created_at);
CREATE INDEX ON request_log (route, created_at);
CREATE INDEX ON request_log (reply_id);
CREATE INDEX ON request_log (conversation);
CREATE INDEX ON request_log (exchange);
CREATE INDEX ON feedback (request_id);
CREATE INDEX ON outcomes (route, created_at);
CREATE INDEX ON replays (case_id);
