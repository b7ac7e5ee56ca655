"""Which names a piece of code reads and assigns, and where it can jump."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from headrace._engine.transforms.autograph.source import parameters
from headrace._engine.transforms.autograph.syntax import children

Names = frozenset[str]
# The names that are live where each kind of jump lands. `Raise` lands in the open handlers.
Landings = Mapping[type, Names]
NOTHING: Names = frozenset()
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
SCOPES = (*FUNCTIONS, ast.ClassDef)
LOOPS = (ast.For, ast.While)
TRIES = (ast.Try, ast.TryStar)
JUMPS = (ast.Break, ast.Continue, ast.Return)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def body_of(scope: Any) -> list[Any]:
    """The statements of a function or class, or the expression of a lambda."""
    return scope.body if isinstance(scope.body, list) else [scope.body]


def _remembered(analyse: Callable[[Any], Names]) -> Callable[[Any], Names]:
    """Keep a result on its node, since each enclosing statement asks for it again."""
    key = f"_known{analyse.__name__}"

    def lookup(node: Any) -> Names:
        known = vars(node)
        if key not in known:
            known[key] = analyse(node)
        return known[key]

    return lookup


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[Any]:
    """All nodes of one scope: without the insides of functions, or comprehensions' targets."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, (ast.Name, ast.Constant, *SCOPES)):
            pending += children(node)


def assigned(nodes: Iterable[ast.AST]) -> Names:
    """The names that may be bound or deleted."""
    return NOTHING.union(*map(_assigned, nodes))


@_remembered
def _assigned(root: ast.AST) -> Names:
    names = set()
    for node in own_nodes([root]):
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", getattr(node, "rest", None)), str):
            names.add(name)  # Of a definition, a handler or a pattern.
    return frozenset(names)


def declared(nodes: Iterable[ast.AST], kind: Any) -> Names:
    """The names in `global` or `nonlocal` statements."""
    return frozenset(
        name for node in own_nodes(nodes) if isinstance(node, kind) for name in node.names
    )


def read(*nodes: ast.AST | None) -> Names:
    """The names whose values may be used, by inner functions too."""
    return NOTHING.union(*map(_read, filter(None, nodes)))


@_remembered
def _read(root: ast.AST) -> Names:
    names: set[str] = set()
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load):
                names.add(node.id)
        elif isinstance(node, FUNCTIONS):
            body = body_of(node)
            local = assigned(body) - declared(body, ast.Nonlocal)
            names |= read(*body) - local - set(parameters(node))  # type: ignore[arg-type]
            pending += [node.args, *getattr(node, "decorator_list", ())]
        elif isinstance(node, _COMPREHENSIONS):
            local = assigned(each.target for each in node.generators)
            names |= read(*children(node)) - local
            pending.append(node.generators[0].iter)
        else:
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                names.add(node.target.id)
            pending += children(node)
    return frozenset(names)


def blocks_of(node: Any) -> list[list[ast.stmt]]:
    """The lists of statements directly inside a statement, in its own scope."""
    if isinstance(node, SCOPES):
        return []
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    blocks = [getattr(node, field, []) for field in ("body", "orelse", "finalbody")]
    return blocks + [clause.body for clause in clauses]


def jumps(block: Sequence[ast.stmt]) -> set[type]:
    """The kinds of jump by which control may leave these statements."""
    kinds: set[type] = set()
    for node in block:
        if isinstance(node, JUMPS):
            kinds.add(type(node))
        elif isinstance(node, LOOPS):
            kinds |= (jumps(node.body) & {ast.Return}) | jumps(node.orelse)
        else:
            kinds.update(*map(jumps, blocks_of(node)))
    return kinds


def always_jumps(block: Sequence[ast.stmt]) -> bool:
    """Whether control plainly cannot reach the end of these statements."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return always_jumps(last.body) and always_jumps(last.orelse)
    return isinstance(last, JUMPS)


def live_before(block: Sequence[ast.stmt], live: Names, landings: Landings) -> Names:
    """The names whose values may still be used, given those that are live after the block."""
    for node in reversed(block):
        live = _live_before(node, live, landings) | landings[ast.Raise]
    return live


def read_by_step(loop: Any) -> Names:
    """The names that a step of a loop may use before it assigns them."""
    return _live_in_step(loop, dict.fromkeys((*JUMPS, ast.Raise), NOTHING))


def _live_in_step(loop: Any, landings: Landings) -> Names:
    names = live_before(loop.body, NOTHING, {**landings, ast.Continue: NOTHING})
    if isinstance(loop, ast.While):
        return (names - assigned([loop.test])) | read(loop.test)
    return (names - assigned([loop.target])) | read(loop.target)


def live_at_head(loop: Any, live: Names, landings: Landings) -> Names:
    """The names that are live between two steps of a loop."""
    return _live_in_step(loop, {**landings, ast.Break: live}) | live_before(
        loop.orelse, live, landings
    )


def inside_try(node: Any, live: Names, landings: Landings) -> tuple[Names, Landings, Landings]:
    """What is live before `finally`, and the landings in the other clauses and in the body."""
    final = live_before(node.finalbody, NOTHING, landings)
    in_clauses = {kind: names | final for kind, names in landings.items()}
    live = live_before(node.finalbody, live, landings)
    caught = [live_before(h.body, live, in_clauses) | read(h.type) for h in node.handlers]
    return live, in_clauses, in_clauses | {ast.Raise: in_clauses[ast.Raise].union(*caught)}


def _live_before(node: ast.stmt, live: Names, landings: Landings) -> Names:
    if isinstance(node, (*JUMPS, ast.Raise)):
        return landings[type(node)] | read(node)
    if isinstance(node, ast.If):
        both = live_before(node.body, live, landings) | live_before(node.orelse, live, landings)
        return both | read(node.test)
    if isinstance(node, LOOPS):
        return live_at_head(node, live, landings) | read(getattr(node, "iter", None))
    if isinstance(node, ast.With):
        return (live_before(node.body, live, landings) - assigned(node.items)) | read(*node.items)
    if isinstance(node, TRIES):
        live, in_clauses, in_body = inside_try(node, live, landings)
        return live_before(node.body, live_before(node.orelse, live, in_clauses), in_body)
    if isinstance(node, ast.Match):
        cases = [live_before(c.body, live, landings) | read(c.pattern, c.guard) for c in node.cases]
        return live.union(read(node.subject), *cases)
    if isinstance(node, (ast.Assign, ast.Delete)):
        live = live - assigned(node.targets)
    elif isinstance(node, ast.AnnAssign) and node.value is not None:
        live = live - assigned([node.target])
    elif isinstance(node, (*SCOPES, ast.Import, ast.ImportFrom)):
        live = live - assigned([node])
    return live | read(node)


def _is_path(node: ast.AST, changed: Names) -> bool:
    """Whether an expression such as `self.state["h"]` names the same place before and after."""
    if isinstance(node, ast.Attribute):
        return _is_path(node.value, changed)
    if isinstance(node, ast.Subscript):
        return _is_path(node.value, changed) and _is_path(node.slice, changed)
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.operand, ast.Constant)
    return isinstance(node, ast.Constant) or (isinstance(node, ast.Name) and node.id not in changed)


def assigned_paths(nodes: Sequence[ast.AST]) -> dict[str, Any]:
    """The attributes and items that may be assigned, by their text."""
    changed = assigned(nodes)
    return {
        ast.unparse(node): node
        for node in own_nodes(nodes)
        if isinstance(node, (ast.Attribute, ast.Subscript))
        and isinstance(node.ctx, ast.Store)
        and _is_path(node, changed)
    }
