-- Each failed reply with its cause. The columns are those of `failures.Failure`, and `problem` is
-- null until it has been grouped, and empty if it resembles no other.
CREATE TABLE failures (
    request_id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    serial BIGINT,
    conversation TEXT NOT NULL,
    model TEXT NOT NULL,
    arm TEXT,
    release INTEGER,
    epoch INTEGER,
    stamp TEXT NOT NULL,
    source TEXT NOT NULL,
    weight DOUBLE PRECISION NOT NULL,
    next_id TEXT,
    query_hash TEXT NOT NULL,
    cause TEXT NOT NULL,
    pattern TEXT NOT NULL,
    problem TEXT
);

-- `document` is a `problems.Standing` as JSON. A `title` is the writer's, from the requests whose
-- ids are in `titled_from`. The webhook was last told at the request numbered `alerted_serial`.
CREATE TABLE problems (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    source TEXT NOT NULL,
    dismissed BOOLEAN NOT NULL DEFAULT FALSE,
    title TEXT,
    titled_from TEXT,
    alerted_serial BIGINT NOT NULL DEFAULT 0,
    document TEXT NOT NULL DEFAULT '{}'
);
