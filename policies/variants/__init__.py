"""A route's variants: the tree, its rules, their checks and evidence, and releases."""
