"""DuckDB and PostgreSQL behind one interface, and the socket by which DuckDB is shared."""
