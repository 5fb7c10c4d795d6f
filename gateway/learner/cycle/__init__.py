"""The learning cycle: the `fit` job in `refit`, and CPO's `search` job that follows it."""
