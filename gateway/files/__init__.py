"""Files that people bring and take away: CSV, JSON Lines and Parquet."""
