-- At most one row: no learner may post to the webhook before `free_at`.
CREATE TABLE webhook (
    id INTEGER PRIMARY KEY,
    free_at DOUBLE PRECISION NOT NULL,
    failures INTEGER NOT NULL
);
