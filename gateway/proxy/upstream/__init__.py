"""Getting a client's request to its upstream, and the reply's bytes back."""
