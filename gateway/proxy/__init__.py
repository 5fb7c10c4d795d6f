"""The request path. `handler` is a request's life."""
