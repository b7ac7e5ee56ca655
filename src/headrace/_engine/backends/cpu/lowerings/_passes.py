"""Divides primitives into passes over memory, each of which becomes one instruction."""

from __future__ import annotations

from collections.abc import Collection

from headrace._engine.compiler.primitives import Node

_MAX_NODES = 120  # Each takes at most four of the kernel's 512 slots.
_WIDEST_ROW = 1 << 14
_WIDEST_COLUMNS = 1 << 11
_LONGEST_ONLY_ROW = 1 << 12

Grid = tuple[int, int]


class Pass:
    """Nodes of one size. With a grid of (rows, width), also nodes with one element per row.

    It is open to more nodes until another pass reads one of its results.
    """

    __slots__ = ("nodes", "grid", "totals")

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.grid: Grid | None = None
        self.totals: set[Node] = set()  # Reductions over all rows, known only after the pass.


def source_of(node: Node) -> Node:
    """The node that holds the elements which an operand reads."""
    return node.args[0] if node.op == "repeat" else node


def _in_order(outputs: Collection[Node]) -> list[Node]:
    """What the outputs need, with each result as early as possible and the rest as late.

    So all the totals that a pass can give are in it before a reader of one closes it.
    """
    found, pending = set(), list(outputs)
    while pending:
        node = pending.pop()
        if node not in found and node.args and node.size:
            found.add(node)
            pending += map(source_of, node.args)
    nodes = sorted(found, key=lambda node: node.serial)
    if not any(node.op == "reduce" for node in nodes):
        return nodes
    # A node's stage is the number of reductions across rows that it waits for, one after another.
    stage, after = {}, dict[Node, int]()
    for node in nodes:
        stage[node] = max([after.get(source_of(arg), 0) for arg in node.args])
        after[node] = stage[node] + (node.op == "reduce" and node.size == node.detail[3])
    due: dict[Node, int] = {}
    for node in reversed(nodes):
        if node.op == "reduce" or node in outputs:
            due[node] = stage[node]
        for source in map(source_of, node.args):
            due[source] = min(due[node], due.get(source, due[node]))
    return sorted(nodes, key=due.__getitem__)


def divide(outputs: Collection[Node]) -> list[Pass | Node]:
    """Passes in an order to run them in. A bare node is a reduction that needs its own kernel."""
    divider = _Divider()
    for node in _in_order(outputs):
        divider.add(node)
    for each in list(divider.open.values()):
        divider.close(each)
    return divider.done


class _Divider:
    """Open passes never depend on each other, so merging them makes no cycle."""

    def __init__(self) -> None:
        self.done: list[Pass | Node] = []
        self.open: dict[Node, Pass] = {}
        self.scalar: Node | None = None  # The latest one. Unrelated scalars share a pass.

    def close(self, finished: Pass | None) -> None:
        if finished is not None and finished.nodes[0] in self.open:
            finished.nodes.sort(key=lambda node: node.serial)
            self.done.append(finished)
            for node in finished.nodes:
                del self.open[node]

    def add(self, node: Node) -> None:
        grid, is_total = None, False
        if node.op == "reduce":
            _, outer, length, inner = node.detail
            before = self.open.get(node.args[0])
            is_taken = before is not None and before.grid not in (None, (1, length))
            widest = _WIDEST_ROW if outer > 1 else 0 if is_taken else _LONGEST_ONLY_ROW
            if inner == 1 and length <= widest:
                grid = outer, length
            elif outer == 1 and before and inner <= _WIDEST_COLUMNS:
                grid, is_total = (length, inner) if inner > 1 else None, True
            else:
                self.close(before)
                self.done.append(node)
                return
        grid = self._close_misfits(node, grid)
        sources = [*map(source_of, node.args)]
        if self.scalar in self.open and node.args[0].size == 1 and not self.open[self.scalar].grid:
            sources.append(self.scalar)
        joined = self._merged([self.open[x] for x in sources if x in self.open])
        joined.nodes.append(node)
        joined.grid = joined.grid or grid
        self.open[node] = joined
        if is_total:
            joined.totals.add(node)
        if node.args[0].size == 1:
            self.scalar = node

    def _close_misfits(self, node: Node, grid: Grid | None) -> Grid | None:
        """Close the passes that a node reads but cannot join, and return the grid of the others."""
        for arg in node.args:
            before = self.open.get(source_of(arg))
            if before is None:
                continue
            fits = source_of(arg) not in before.totals and (not grid or before.grid in (None, grid))
            if arg.op == "repeat":
                rows, width = before.grid or (0, 0)
                fits &= arg.detail == (((rows, 1), (width, 0)) if rows > 1 else ((width, 0),))
                fits &= arg.args[0].size == rows
            if fits:
                grid = grid or before.grid
            else:
                self.close(before)
        return grid if node.op == "reduce" else None

    def _merged(self, passes: list[Pass]) -> Pass:
        passes = list(dict.fromkeys(passes))
        while sum(len(each.nodes) for each in passes) >= _MAX_NODES:
            self.close(passes.pop(0))
        result = passes[0] if passes else Pass()
        for other in passes[1:]:
            result.nodes += other.nodes
            result.totals |= other.totals
            result.grid = result.grid or other.grid
            self.open.update(dict.fromkeys(other.nodes, result))
        return result
