-- What a scorer or a check found wrong with the reply.
ALTER TABLE outcomes ADD COLUMN reason TEXT;

-- Queries with their right answers, from the file that `optimize` was last given for a route.
CREATE TABLE labelled (
    id TEXT PRIMARY KEY,
    created_at DOUBLE PRECISION NOT NULL,
    route TEXT NOT NULL,
    query TEXT NOT NULL,
    reference TEXT NOT NULL
);

-- The operator's examples, which a variant names by their id.
CREATE TABLE example_sets (id TEXT PRIMARY KEY, data BYTEA NOT NULL);

-- The queries that the writer had read when it wrote a variant, each as its MD5.
CREATE TABLE sources (route TEXT NOT NULL, variant TEXT NOT NULL, query_hash TEXT NOT NULL);
