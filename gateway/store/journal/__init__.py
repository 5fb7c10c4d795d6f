"""The files that carry records from the proxy to the store, each exactly once."""
