"""Everything that touches the world: the proxy, the store, the learner and the console."""
