"""Logs, metrics and spans for the operator's own tools. None of them holds a key or users' text."""
