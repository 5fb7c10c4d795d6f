-- A part is `data` in Zstandard, or the hashes of its `children`, separated by spaces.
CREATE TABLE parts (hash TEXT PRIMARY KEY, children TEXT, data BYTEA);
ALTER TABLE parts ALTER COLUMN data SET STORAGE EXTERNAL;

-- For the learner, which asks every second what is new.
CREATE INDEX ON outcomes (created_at);
CREATE INDEX ON imports (created_at);
CREATE INDEX ON events (created_at);
CREATE INDEX ON jobs (finished_at);
