"""The strategy whose replicas live in several processes, and the links between those."""
