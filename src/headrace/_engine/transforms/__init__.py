"""Gradients, tracing, control flow, AutoGraph and vectorization."""
