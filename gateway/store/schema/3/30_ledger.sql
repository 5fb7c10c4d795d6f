-- `work` is whose turn a call took. Where `assumed` is set, its model had no known price.
ALTER TABLE calls ALTER COLUMN watching TYPE TEXT
    USING CASE WHEN watching THEN 'watching' ELSE 'routine' END;
ALTER TABLE calls RENAME COLUMN watching TO work;
ALTER TABLE calls ADD COLUMN assumed BOOLEAN DEFAULT FALSE;

DROP TABLE reservations;
