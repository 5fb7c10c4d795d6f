"""Failed replies that share a cause: grouping them, wording them, and following their rate."""
