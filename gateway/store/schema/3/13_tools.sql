-- JSON: the calls that the provider ran itself, such as a web search.
ALTER TABLE request_log ADD COLUMN hosted_calls TEXT;
-- For a search: see `log/tool_text.py`.
ALTER TABLE request_log ADD COLUMN tool_text TEXT;
