CREATE TABLE experiments (
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (route, model)
);

-- Numbers count up within a route. `report` is the report of the fit behind the release.
CREATE TABLE releases (
    route TEXT NOT NULL,
    number INTEGER NOT NULL,
    model TEXT NOT NULL,
    model_version TEXT,
    baseline_version TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    data BYTEA NOT NULL,
    report TEXT,
    PRIMARY KEY (route, number)
);

-- The `runs` view shows these once they have started.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    model_version TEXT,
    params TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    started_at DOUBLE PRECISION,
    finished_at DOUBLE PRECISION,
    holder TEXT,
    leased_until DOUBLE PRECISION,
    attempts INTEGER NOT NULL DEFAULT 0,
    progress TEXT NOT NULL DEFAULT '',
    checkpoint TEXT,
    result TEXT,
    error TEXT,
    subject_calls INTEGER NOT NULL DEFAULT 0,
    writer_calls INTEGER NOT NULL DEFAULT 0,
    judge_calls INTEGER NOT NULL DEFAULT 0
);

-- `lacks` lists what a learner's configuration leaves it without.
CREATE TABLE learners (
    id TEXT PRIMARY KEY,
    seen_at DOUBLE PRECISION NOT NULL,
    lacks TEXT NOT NULL
);

CREATE TABLE events (
    id TEXT PRIMARY KEY,
    created_at DOUBLE PRECISION NOT NULL,
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    kind TEXT NOT NULL,
    reason TEXT NOT NULL,
    release INTEGER,
    variant TEXT,
    notified BOOLEAN NOT NULL DEFAULT FALSE
);
