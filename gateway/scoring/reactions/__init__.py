"""Outcomes from the traffic alone: what came after each reply. Start at `following.py`."""
