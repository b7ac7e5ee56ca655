"""Draws a GraphDef as SVG: one box for each name scope, in rows from inputs to outputs."""

from __future__ import annotations

import collections
import html
from typing import Any

from headrace._cli._models import printable
from headrace._engine.core import dtypes
from headrace._engine.formats.graph_editing import node_name

_MAX_BOXES = 48
_WIDTH, _HEIGHT, _GAP = 216, 44, 30
_STYLE = (
    "text{font:13px sans-serif;text-anchor:middle;fill:#1c2733}.ops{font-size:11px;fill:#5a6877}"
    "rect{fill:#fff;stroke:#5a6877}.scope rect{fill:#e3eefa;stroke:#2f6fb3}"
    ".input rect{fill:#e5f4e3;stroke:#3f8a37}path{fill:none;stroke:#8794a3}"
)


def _boxes(names: list[str]) -> dict[str, list[str]]:
    """Group nodes by scope, opening the largest scopes for as long as the boxes stay few."""

    def split(scope: str, members: list[str]) -> dict[str, list[str]]:
        parts = collections.defaultdict(list)
        for name in members:
            end = name.find("/", len(scope) + 1)
            parts[name if end < 0 else name[:end]].append(name)
        return parts

    boxes, closed = {"": names}, set()
    while candidates := [key for key in boxes if len(boxes[key]) > 1 and key not in closed]:
        scope = max(candidates, key=lambda key: len(boxes[key]))
        parts = split(scope, boxes[scope])
        if len(boxes) == 1 or len(boxes) + len(parts) - 1 <= _MAX_BOXES:
            del boxes[scope]
            boxes |= parts
        closed.add(scope)
    return boxes


def _rows(sources: dict[str, set[str]]) -> list[list[str]]:
    """Put each box below those that it reads. The edge that closes a cycle is ignored."""
    depth: dict[str, int] = {}
    entered, stack = set(), [(key, False) for key in reversed(sources)]
    while stack:
        key, ready = stack.pop()
        if ready:
            depth[key] = max((depth[each] + 1 for each in sources[key] if each in depth), default=0)
        elif key not in entered:
            entered.add(key)
            stack += [(key, True), *((each, False) for each in sorted(sources[key]))]
    first_reader: dict[str, int] = {}
    for key in sources:
        for each in sources[key]:
            first_reader[each] = min(first_reader.get(each, depth[key]), depth[key])
    rows = collections.defaultdict(list)
    for key in sources:  # A box that reads nothing moves down to its first reader.
        rows[depth[key] if sources[key] else first_reader.get(key, 1) - 1].append(key)
    return [rows[index] for index in sorted(rows)]


def _label(text: str, limit: int) -> str:
    text = printable(text)
    return html.escape(text if len(text) <= limit else "…" + text[1 - limit :])


def _is_drawn(node: Any) -> bool:
    if node.op == "Placeholder" and "dtype" in node.attr:  # A function's variables are not inputs.
        return node.attr["dtype"].type != dtypes.resource.as_datatype_enum
    return node.op not in ("Const", "NoOp")


def draw(graph_def: Any) -> str:
    """The SVG document for a GraphDef. Constants, passed handles and control edges are left out."""
    nodes = {node.name: node for node in graph_def.node if _is_drawn(node)}
    boxes = _boxes(list(nodes)) if len(nodes) > 1 else {name: [name] for name in nodes}
    box_of = {name: key for key, members in boxes.items() for name in members}
    sources: dict[str, set[str]] = {box_of[name]: set() for name in nodes}
    for name, node in nodes.items():
        read = [node_name(edge) for edge in node.input if edge[:1] != "^"]
        sources[box_of[name]] |= {box_of[each] for each in read if each in nodes} - {box_of[name]}
    rows = _rows(sources)
    width = max(map(len, rows), default=1) * (_WIDTH + _GAP) + _GAP
    places: dict[str, tuple[float, float]] = {}
    for index, row in enumerate(rows):
        row.sort(
            key=lambda key: max((places[s][0] for s in sources[key] if s in places), default=width)
        )
        left = (width - (len(row) - 1) * (_WIDTH + _GAP)) / 2
        for column, key in enumerate(row):
            places[key] = left + column * (_WIDTH + _GAP), _GAP + index * (_HEIGHT + _GAP)
    height = len(rows) * (_HEIGHT + _GAP) + _GAP
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'style="background:#fff"><style>{_STYLE}</style>'
    ]
    for key, (x, y) in places.items():
        for x0, y0 in (places[each] for each in sorted(sources[key])):
            # An edge that passes other rows swings aside, or boxes would hide it.
            swing = 0 if 0 < y - y0 <= _HEIGHT + _GAP else _WIDTH * 0.8 * (1 if x0 >= x else -1)
            y0 += _HEIGHT
            parts.append(
                f'<path d="M{x0},{y0} C{x0 + swing},{y0 + _GAP} {x + swing},{y - _GAP} {x},{y}"/>'
            )
    for key, (x, y) in places.items():
        ops = collections.Counter(nodes[name].op for name in boxes[key])
        count, kind = len(boxes[key]), "input" if set(ops) == {"Placeholder"} else ""
        detail = f"{count} nodes" if count > 1 else next(iter(ops))
        listed = ", ".join(f"{op} {n}" for op, n in ops.most_common())
        parts.append(
            f'<g class="{"scope" if count > 1 else kind}">'
            f"<title>{_label(f'{key}: {listed}', 2000)}</title>"
            f'<rect x="{x - _WIDTH / 2}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="6"/>'
            f'<text x="{x}" y="{y + 19}">{_label(key, 26)}</text>'
            f'<text class="ops" x="{x}" y="{y + 35}">{_label(detail, 30)}</text></g>'
        )
    return "\n".join([*parts, "</svg>\n"])
