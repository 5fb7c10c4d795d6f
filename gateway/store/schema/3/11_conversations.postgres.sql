DROP INDEX request_log_exchange_idx;
DROP INDEX announced_turns_exchange_idx;
CREATE INDEX ON request_log (left(exchange, 16), created_at);
CREATE INDEX ON request_log (follows) WHERE follows IS NOT NULL;
CREATE INDEX ON announced_turns (left(exchange, 16));
CREATE INDEX ON announced_turns (id);
CREATE INDEX ON announced_turns (client_id) WHERE client_id IS NOT NULL;
ALTER TABLE claimed_turns SET UNLOGGED;
