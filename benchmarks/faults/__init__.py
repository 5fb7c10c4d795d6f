"""What is lost when processes die, PostgreSQL stops or the disk fills."""
