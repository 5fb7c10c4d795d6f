"""A route under one requested model, and the one way to change it."""
