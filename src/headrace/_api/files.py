"""Top-level names for files."""

from headrace._engine.formats.tensor_protos import make_ndarray, make_tensor_proto

__all__ = ["make_ndarray", "make_tensor_proto"]
