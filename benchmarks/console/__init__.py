"""How fast the console answers over a large log, and what its pages look like."""
