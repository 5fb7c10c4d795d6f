"""The learning path: score, replay, fit, grow the tree, publish and test."""
