-- The parts with these hashes. Found by row number first, or DuckDB may read the data of them all.
CREATE OR REPLACE MACRO parts_with(hashes) AS TABLE
SELECT hash, data FROM parts WHERE rowid IN (SELECT rowid FROM parts WHERE hash = ANY(hashes));
