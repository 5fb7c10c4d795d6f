"""Noticing that the model behind a route has changed."""
