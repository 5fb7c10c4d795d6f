"""Which requests belong together. `memory.Conversations` is all that the rest of the proxy uses.

A gateway's workers post each turn on their `board` before its reply ends. The store has the rest:
older turns in the log, and those that other replicas have just announced.
"""
