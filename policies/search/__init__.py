"""Finding a better variant, and admitting it to a live test."""
