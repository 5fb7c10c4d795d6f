-- JSON: the few headers without which a request can't be sent again. Never a key.
ALTER TABLE request_log ADD COLUMN headers TEXT;
