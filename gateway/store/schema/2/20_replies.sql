ALTER TABLE request_log ADD COLUMN error TEXT;
ALTER TABLE request_log ADD COLUMN cache_write_tokens BIGINT;
ALTER TABLE request_log ADD COLUMN service_tier TEXT;
ALTER TABLE request_log ADD COLUMN size BIGINT;

-- What a comparison of models reads. `rejections` is JSON, and `faulty` is a failed free check.
ALTER TABLE replays ADD COLUMN tool_calls TEXT;
ALTER TABLE replays ADD COLUMN latency_ms DOUBLE PRECISION;
ALTER TABLE replays ADD COLUMN faulty BOOLEAN;
ALTER TABLE replays ADD COLUMN rejections TEXT;
