"""Keeping each route's list of problems. Start at `listing.py`."""
