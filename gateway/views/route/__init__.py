"""One route in full: what it serves, its variants, and its outcomes over time."""
