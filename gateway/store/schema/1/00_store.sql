CREATE TABLE schema_version (version INTEGER PRIMARY KEY);

-- How far each journal segment has been read. It changes in the transaction that adds the rows,
-- which is what makes each row arrive exactly once.
CREATE TABLE segments (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL
);

-- Records that aren't in the log, and why.
CREATE TABLE gaps (
    id TEXT PRIMARY KEY,
    started_at DOUBLE PRECISION NOT NULL,
    ended_at DOUBLE PRECISION NOT NULL,
    records BIGINT NOT NULL,
    cause TEXT NOT NULL
);
