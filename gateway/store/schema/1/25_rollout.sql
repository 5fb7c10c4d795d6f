-- What the proxy serves from. `version` counts a row's changes.
CREATE TABLE splits (
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    version BIGINT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (route, model)
);

-- What an operator set for a route. A null mode leaves it to the configuration.
CREATE TABLE controls (
    route TEXT PRIMARY KEY,
    mode TEXT,
    paused BOOLEAN NOT NULL DEFAULT FALSE
);

-- The sums that the rollout decides on: a cache of `request_log` and `outcomes`, by epoch.
CREATE TABLE tallies (
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    scorer TEXT NOT NULL,
    counted_at DOUBLE PRECISION NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (route, model, epoch)
);
