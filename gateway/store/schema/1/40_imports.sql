CREATE TABLE imports (
    id TEXT PRIMARY KEY,
    created_at DOUBLE PRECISION NOT NULL,
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    query TEXT NOT NULL,
    prompt_hash TEXT NOT NULL,
    outcome DOUBLE PRECISION NOT NULL,
    reference TEXT
);
