"""Ragged tensors, and what the functions of dense tensors do with them."""
