"""Other models on a route's own traffic: rehearsed, compared, and tried before a retirement."""
