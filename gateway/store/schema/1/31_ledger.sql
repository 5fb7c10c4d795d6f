-- One row for each background call, written before it is sent. `day` counts UTC days since 1970,
-- and `usd` is an estimate until the reply states its usage.
CREATE TABLE calls (
    id TEXT PRIMARY KEY,
    sent_at DOUBLE PRECISION NOT NULL,
    day INTEGER NOT NULL,
    route TEXT NOT NULL,
    run TEXT NOT NULL,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    watching BOOLEAN NOT NULL,
    usd DOUBLE PRECISION
);

-- Calls set aside for a run, which it holds for as long as it is running.
CREATE TABLE reservations (run TEXT PRIMARY KEY, calls INTEGER NOT NULL);
