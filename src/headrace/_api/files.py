"""Top-level names for files."""

from headrace._engine.core.file_access import allow_file_access
from headrace._engine.core.registry import define_op
from headrace._engine.formats.graph_import import import_graph_def
from headrace._engine.formats.tensor_protos import make_ndarray, make_tensor_proto

__all__ = [
    "allow_file_access",
    "define_op",
    "import_graph_def",
    "make_ndarray",
    "make_tensor_proto",
]
