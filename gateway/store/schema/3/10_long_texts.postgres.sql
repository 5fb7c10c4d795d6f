-- It stays empty, as PostgreSQL moves long values by itself. It lets one statement fit both engines.
CREATE TABLE long_texts (owner TEXT NOT NULL, hash TEXT, text TEXT);
