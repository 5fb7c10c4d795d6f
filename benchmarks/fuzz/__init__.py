"""Mutation fuzzing of every parser that Causeway wrote, and of the gateway over HTTP."""
