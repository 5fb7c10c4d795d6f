ALTER TABLE request_log ADD COLUMN follows TEXT;
ALTER TABLE request_log ADD COLUMN asked TEXT;
ALTER TABLE request_log ADD COLUMN unbound INTEGER;

ALTER TABLE announced_turns ADD COLUMN id TEXT;
ALTER TABLE announced_turns ADD COLUMN client_id TEXT;
ALTER TABLE announced_turns ADD COLUMN key_hash TEXT;
ALTER TABLE announced_turns ADD COLUMN unbound INTEGER;

-- Turns that a request has just been found to follow, until the log shows that in `follows`.
CREATE TABLE claimed_turns (
    id TEXT PRIMARY KEY,
    asked TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL
);
