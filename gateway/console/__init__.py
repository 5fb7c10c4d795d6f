"""The operator's pages: drawn on the server, with no script and nothing fetched from elsewhere."""
