-- A part is `data` in Zstandard, or the hashes of its `children`, separated by spaces.
-- It has no key, as DuckDB reuses the space of deleted rows only in a table without an index.
CREATE TABLE parts (hash TEXT NOT NULL, children TEXT, data BYTEA USING COMPRESSION uncompressed);

-- It is there until `conversion.py` has moved the large bodies of format 1.
CREATE TABLE unconverted (next_row BIGINT);
