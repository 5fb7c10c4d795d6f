"""The request path. `handler` is a request's life, and `app` says which path goes where."""
