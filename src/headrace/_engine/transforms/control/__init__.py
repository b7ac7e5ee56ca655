"""Branches and loops: how they are traced, and their gradients."""
