"""The store under agents' traffic: disk, memory, and CPU at rest."""
