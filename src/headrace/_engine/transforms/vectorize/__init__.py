"""Turns a function of one row into a function of a whole batch."""
