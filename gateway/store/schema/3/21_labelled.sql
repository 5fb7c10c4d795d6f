-- What is sent for the row, as in `labelled.Labelled`.
ALTER TABLE labelled ADD COLUMN request TEXT;
