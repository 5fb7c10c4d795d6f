"""The live test: who gets which prompt, and when a release is promoted or withdrawn."""
