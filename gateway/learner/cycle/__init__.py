"""The learning cycle: the `fit` job in `refit`, and then the `search` job in `expansion`."""
