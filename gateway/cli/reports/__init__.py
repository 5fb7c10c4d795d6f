"""The console's pages, laid out for a terminal."""
