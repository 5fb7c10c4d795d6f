-- A job waits until `not_before`. `queued_at` is when that was set, and `reason` is why the
-- learner queued it: empty if somebody asked for it.
ALTER TABLE jobs ADD COLUMN not_before DOUBLE PRECISION DEFAULT 0;
ALTER TABLE jobs ADD COLUMN queued_at DOUBLE PRECISION DEFAULT 0;
ALTER TABLE jobs ADD COLUMN reason TEXT DEFAULT '';
