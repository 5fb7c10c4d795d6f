ALTER TABLE learners RENAME COLUMN lacks TO needs;
