-- A request's place among its route's, in the order in which the store took them in.
ALTER TABLE request_log ADD COLUMN serial BIGINT;

-- What came after a reply. The columns are those of `reactions.Reaction`.
CREATE TABLE reactions (
    request_id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL,
    voice TEXT NOT NULL,
    next_id TEXT,
    said TEXT NOT NULL,
    failed BOOLEAN,
    cause TEXT NOT NULL,
    wanted TEXT NOT NULL,
    chance DOUBLE PRECISION NOT NULL,
    reader TEXT,
    tools TEXT NOT NULL DEFAULT ''
);

-- How far each route's log has been gone through for reactions: a `readings.Reading`, as JSON.
CREATE TABLE readings (route TEXT PRIMARY KEY, document TEXT NOT NULL);
