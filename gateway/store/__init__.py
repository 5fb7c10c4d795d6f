"""The log and the learner's state. Each topic is a module of functions over a `Store`."""
