"""Which application a prompt comes from, and its template."""
