CREATE OR REPLACE FUNCTION parts_with(hashes TEXT[])
RETURNS TABLE (hash TEXT, data BYTEA) LANGUAGE sql STABLE
AS 'SELECT hash, data FROM parts WHERE hash = ANY(hashes)';
