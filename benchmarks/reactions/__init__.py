"""Learning from reactions: the reader, the live test's checks, and the whole loop."""
