"""Background calls to the subject, the writer and the judge, and what they may cost."""
