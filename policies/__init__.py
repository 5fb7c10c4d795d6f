"""What to try and what to serve. Nothing here knows of HTTP or storage."""
