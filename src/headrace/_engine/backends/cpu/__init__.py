"""The CPU back end: an interpreter, and a planner for the native executor."""
