-- The version of the built-in scorer that a route's references are marked with. `why` is null
-- where the route's settings name it. A picked one may change until it is `settled`.
CREATE TABLE markings (
    marked_route TEXT PRIMARY KEY,
    marked_by TEXT NOT NULL,
    why TEXT,
    settled BOOLEAN NOT NULL
);
