-- Where a decision came from, and the name that its operator gave. Format 1 kept neither.
ALTER TABLE events ADD COLUMN source TEXT DEFAULT 'learner';
ALTER TABLE events ADD COLUMN user_name TEXT DEFAULT '';
UPDATE events SET source = 'operator' WHERE kind IN (
    'approve', 'reject', 'pin', 'unpin', 'rollback', 'pause', 'resume', 'mode', 'add_variant'
);
