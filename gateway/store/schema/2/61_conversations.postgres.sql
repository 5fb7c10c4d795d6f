CREATE INDEX ON request_log (client_id) WHERE client_id IS NOT NULL;
CREATE INDEX ON feedback (created_at);

-- A commit needn't wait for the disk: the log gets the same facts.
ALTER TABLE announced_turns SET UNLOGGED;
CREATE INDEX ON announced_turns (conversation);
CREATE INDEX ON announced_turns (exchange);
CREATE INDEX ON announced_turns (reply_id);
CREATE INDEX ON feedback (conversation) WHERE conversation IS NOT NULL;
