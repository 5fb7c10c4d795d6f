"""Seeded simulations of the rollout, running the policy code that the gateway runs."""
