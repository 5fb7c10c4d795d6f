-- The texts that are held outside their rows: see `engines/long_texts.py`. Each is followed by
-- rows that have only its `owner`.
CREATE TABLE long_texts (owner TEXT NOT NULL, hash TEXT, text TEXT USING COMPRESSION zstd);
