"""Set operations, also under their old names."""

from headrace.sets import difference, intersection, size, union

__all__ = [
    "difference", "intersection", "set_difference", "set_intersection", "set_size", "set_union",
    "size", "union",
]  # fmt: skip

set_difference, set_intersection, set_size, set_union = difference, intersection, size, union
