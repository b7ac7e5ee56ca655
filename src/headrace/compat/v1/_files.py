"""TensorFlow 1's top-level names for files."""

from typing import Any

from headrace._engine.formats import protos
from headrace._engine.transforms.wrapped_function import wrap_function

__all__ = [  # noqa: F822  (messages load on first use)
    "AttrValue", "ConfigProto", "Event", "GPUOptions", "GraphDef", "GraphOptions", "HistogramProto",
    "LogMessage", "MetaGraphDef", "NameAttrList", "NodeDef", "OptimizerOptions", "RunMetadata",
    "RunOptions", "SessionLog", "Summary", "SummaryMetadata", "TensorInfo", "wrap_function",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    return getattr(protos, name)
