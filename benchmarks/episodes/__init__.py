"""Agents that learn from their own episodes."""
