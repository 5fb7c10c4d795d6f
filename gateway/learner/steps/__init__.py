"""What a cycle and an upgrade share: proposing, replaying, searching and admitting."""
