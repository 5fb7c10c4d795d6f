"""What the cycle and an upgrade share: growing the tree, replaying, and admitting a release."""
