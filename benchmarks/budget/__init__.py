"""What a small budget buys: the race, Algorithm 1 and GEPA, with one writer, subject and seed."""
