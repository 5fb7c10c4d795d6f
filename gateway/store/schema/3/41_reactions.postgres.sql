CREATE INDEX ON request_log (route, serial);
CREATE INDEX ON reactions (route, created_at);
CREATE INDEX ON reactions (next_id);
