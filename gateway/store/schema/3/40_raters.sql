-- An operator's comment is trusted, and an end user's is not. Format 2 didn't tell them apart.
ALTER TABLE feedback ADD COLUMN by_operator BOOLEAN DEFAULT FALSE;
