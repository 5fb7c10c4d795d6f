"""What clients sent and were sent, and what people and scorers said of it."""
