ALTER TABLE request_log ADD COLUMN error TEXT;
ALTER TABLE request_log ADD COLUMN cache_write_tokens BIGINT;
ALTER TABLE request_log ADD COLUMN service_tier TEXT;
ALTER TABLE request_log ADD COLUMN size BIGINT;
