-- `case_id` is the logged request or imported row that was sent again.
CREATE TABLE replays (
    id TEXT PRIMARY KEY,
    created_at DOUBLE PRECISION NOT NULL,
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    model_version TEXT,
    baseline_version TEXT NOT NULL,
    run TEXT NOT NULL,
    purpose TEXT NOT NULL,
    case_id TEXT NOT NULL,
    query TEXT NOT NULL,
    variant TEXT NOT NULL,
    prompt_hash TEXT NOT NULL,
    reply TEXT,
    scorer TEXT NOT NULL,
    outcome DOUBLE PRECISION,
    criteria TEXT,
    error TEXT,
    input_tokens BIGINT,
    output_tokens BIGINT
);
