"""TensorFlow 1's top-level names for strings, files and parsing."""

from __future__ import annotations

import importlib
from typing import Any

_IO = """FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_base64
    decode_compressed decode_csv decode_json_example decode_raw deserialize_many_sparse
    encode_base64 matching_files parse_example parse_single_example parse_single_sequence_example
    parse_tensor read_file serialize_many_sparse serialize_sparse serialize_tensor write_file"""
_PREFIXED = "join strip to_hash_bucket to_hash_bucket_fast to_hash_bucket_strong to_number"
# Every name that the top level lacks is looked for here, so nothing is imported before it is used.
_HOMES = {
    **{name: ("io", name) for name in _IO.split()},
    **{name: ("strings", name) for name in ("reduce_join", "regex_replace", "substr")},
    **{f"string_{name}": ("strings", name) for name in _PREFIXED.split()},
    "string_split": ("strings._signatures", "string_split"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    module, original = _HOMES[name]
    return getattr(importlib.import_module(f"headrace.compat.v1.{module}"), original)
