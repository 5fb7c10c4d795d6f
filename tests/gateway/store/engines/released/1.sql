-- Rows as format version 1 held them. Each released version has such a file, which never changes.
INSERT INTO texts (hash, text) VALUES ('h', 'Be brief.');
INSERT INTO request_log (
    id, created_at, route, wire, model, query, baseline_hash, prompt_hash, conversation, ended,
    status, first_turn, tools, variant, propensity, refused, reply
) VALUES (
    'old', 1700000000, 'shop', 'chat', 'subject', 'Capital of France?', 'h', 'h', 'old',
    'completed', 200, TRUE, FALSE, 'baseline', 1, FALSE, 'Paris'
);
INSERT INTO outcomes (request_id, scorer, route, created_at, outcome)
VALUES ('old', 'feedback', 'shop', 1700000001, 1);
