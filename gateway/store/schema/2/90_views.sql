DROP VIEW requests;

CREATE VIEW requests AS
SELECT r.id, to_timestamp(r.created_at) AS created_at, r.route, r.model, r.model_version, r.query,
       baseline.text AS baseline, prompt.text AS prompt, r.variant, r.propensity, r.reply,
       r.input_tokens, r.output_tokens, r.ended, r.status, r.wire, r.conversation, r.end_user,
       r.arm, r.release, r.chances, r.refused, r.reply_id, r.tool_calls, r.finish_reason,
       r.cached_tokens, r.latency_ms, r.error, r.cache_write_tokens, r.service_tier, r.client_id,
       r.missed
FROM request_log r
LEFT JOIN texts baseline ON baseline.hash = r.baseline_hash
LEFT JOIN texts prompt ON prompt.hash = r.prompt_hash;
