"""The value of the chosen prompt on unseen queries, for each way of choosing."""
