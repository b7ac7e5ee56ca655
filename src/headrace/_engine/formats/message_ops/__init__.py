"""The ops whose strings hold protobuf messages: examples, tensors and summaries."""

from headrace._engine.formats.message_ops import examples, fields, summaries, tensors, writers

__all__ = ["examples", "fields", "summaries", "tensors", "writers"]
