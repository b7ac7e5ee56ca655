"""Sparse and ragged tensors."""

__all__: list[str] = []
