CREATE TABLE routes (
    name TEXT PRIMARY KEY,
    created_at DOUBLE PRECISION NOT NULL,
    last_seen DOUBLE PRECISION NOT NULL,
    requests BIGINT NOT NULL DEFAULT 0,
    tools BOOLEAN NOT NULL DEFAULT FALSE
);

-- Baselines and prompts, each stored once.
CREATE TABLE texts (hash TEXT PRIMARY KEY, text TEXT NOT NULL);

-- The columns are those of `records.Request`.
CREATE TABLE request_log (
    id TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    route TEXT NOT NULL,
    wire TEXT NOT NULL,
    model TEXT NOT NULL,
    query TEXT NOT NULL,
    baseline_hash TEXT NOT NULL,
    prompt_hash TEXT NOT NULL,
    body BYTEA,
    conversation TEXT NOT NULL,
    ended TEXT NOT NULL,
    status INTEGER NOT NULL,
    first_turn BOOLEAN NOT NULL,
    exchange TEXT,
    tools BOOLEAN NOT NULL,
    end_user TEXT,
    key_hash TEXT,
    baseline_version TEXT,
    arm TEXT,
    release INTEGER,
    epoch INTEGER,
    variant TEXT NOT NULL,
    propensity DOUBLE PRECISION NOT NULL,
    chances TEXT,
    refused BOOLEAN NOT NULL,
    model_version TEXT,
    reply_id TEXT,
    reply TEXT NOT NULL,
    tool_calls TEXT,
    finish_reason TEXT,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cached_tokens BIGINT,
    latency_ms DOUBLE PRECISION
);

-- Everything that was acknowledged. A reply's reference is the latest one that isn't null.
-- Once settled, `request_id` is Causeway's id: for a conversation, that of its first request.
CREATE TABLE feedback (
    id TEXT PRIMARY KEY,
    created_at DOUBLE PRECISION NOT NULL,
    request_id TEXT,
    conversation TEXT,
    score DOUBLE PRECISION,
    reference TEXT,
    comment TEXT
);

-- Feedback that isn't yet in `outcomes`, as when it arrived before its reply's row.
CREATE TABLE unsettled (id TEXT PRIMARY KEY, retry_at DOUBLE PRECISION NOT NULL);

-- The current outcomes of live replies. The scorer `feedback` is a person's score, and
-- `check:NAME` is a free check. A null outcome is a scorer's failure. `whole` marks a score for
-- a conversation, which is kept on its first request.
CREATE TABLE outcomes (
    request_id TEXT NOT NULL,
    scorer TEXT NOT NULL,
    route TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    outcome DOUBLE PRECISION,
    whole BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (request_id, scorer)
);
