ALTER TABLE request_log ADD COLUMN client_id TEXT;
ALTER TABLE request_log ADD COLUMN missed TEXT;
ALTER TABLE request_log ADD COLUMN signature TEXT;
ALTER TABLE request_log ADD COLUMN shots TEXT;
ALTER TABLE request_log ADD COLUMN forecast DOUBLE PRECISION;

-- The last minute's turns, which replicas write here at once, as the log runs a second behind.
-- The columns are those of `request_log`.
CREATE TABLE announced_turns (
    created_at DOUBLE PRECISION NOT NULL,
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    conversation TEXT NOT NULL,
    exchange TEXT,
    reply_id TEXT,
    arm TEXT,
    release INTEGER,
    epoch INTEGER,
    variant TEXT NOT NULL,
    propensity DOUBLE PRECISION NOT NULL,
    chances TEXT,
    missed TEXT,
    shots TEXT
);
