-- What `forget` has begun and not finished: an `erasures.Erasure` as JSON, or null once only the
-- space of its rows is left to clear.
CREATE TABLE erasures (id TEXT PRIMARY KEY, document TEXT);

-- For retention. Rows from before this format count from the day of the upgrade.
ALTER TABLE sources ADD COLUMN created_at DOUBLE PRECISION DEFAULT extract(epoch FROM now());
ALTER TABLE example_sets ADD COLUMN created_at DOUBLE PRECISION DEFAULT extract(epoch FROM now());
