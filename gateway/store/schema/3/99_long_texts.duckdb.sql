-- It is there until `conversion.py` has moved the large values of formats 1 and 2.
CREATE TABLE IF NOT EXISTS unconverted (next_row BIGINT);

-- In the views that users query, a long text is whole.
CREATE OR REPLACE MACRO stub_hash(text) AS CASE WHEN length(text) = 4032 THEN right(text, 32) END;

ALTER VIEW requests RENAME TO requests_with_stubs;
CREATE VIEW requests AS
SELECT r.* REPLACE (
    coalesce(q.text, r.query) AS query,
    coalesce(b.text, r.baseline) AS baseline,
    coalesce(p.text, r.prompt) AS prompt,
    coalesce(a.text, r.reply) AS reply,
    coalesce(c.text, r.tool_calls) AS tool_calls
)
FROM requests_with_stubs r
LEFT JOIN long_texts q ON q.hash = stub_hash(r.query)
LEFT JOIN long_texts b ON b.hash = stub_hash(r.baseline)
LEFT JOIN long_texts p ON p.hash = stub_hash(r.prompt)
LEFT JOIN long_texts a ON a.hash = stub_hash(r.reply)
LEFT JOIN long_texts c ON c.hash = stub_hash(r.tool_calls);

ALTER VIEW triplets RENAME TO triplets_with_stubs;
CREATE VIEW triplets AS
SELECT t.* REPLACE (coalesce(q.text, t.query) AS query, coalesce(p.text, t.prompt) AS prompt)
FROM triplets_with_stubs t
LEFT JOIN long_texts q ON q.hash = stub_hash(t.query)
LEFT JOIN long_texts p ON p.hash = stub_hash(t.prompt);
