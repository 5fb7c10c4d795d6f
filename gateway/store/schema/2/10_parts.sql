-- A large body is in `parts`, under this hash, and its `body` is null.
ALTER TABLE request_log ADD COLUMN body_hash TEXT;

-- When the store last took in a request of the route, whatever that request's own time.
ALTER TABLE routes ADD COLUMN logged_at DOUBLE PRECISION;
