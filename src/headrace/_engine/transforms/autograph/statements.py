"""Rewrites a function, so that each block of an `if` or a loop is a function of its own.

Such a block cannot jump, so jumps set flags: `SKIP` passes over the rest of a block, and each
loop has one that stops it. The blocks share the function's variables through `nonlocal`, which
lets the runtime save and restore them through their cells.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Sequence
from typing import Any

from headrace._engine.transforms.autograph import analysis, syntax
from headrace._engine.transforms.autograph.analysis import NOTHING, Landings, Names
from headrace._engine.transforms.autograph.expressions import Expressions
from headrace._engine.transforms.autograph.places import RESULT
from headrace._engine.transforms.autograph.source import mangled, parameters
from headrace._engine.transforms.autograph.syntax import (
    PREFIX,
    assign,
    call,
    load,
    placed,
    replaced,
)

SKIP, RETURNED = f"{PREFIX}skip", f"{PREFIX}returned"
_READS_FRAME = frozenset({"locals", "vars", "eval", "exec"})
Block = list[ast.stmt]


def _last_name(node: Any) -> str | None:
    """`c` for `a.b.c`, or for a call of it."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _must_stay(node: Any, nodes: list[Any]) -> bool:
    """Whether a function suspends, has asked to be left, or jumps in a `finally` clause."""
    return (
        isinstance(node, ast.AsyncFunctionDef)
        or "do_not_convert" in map(_last_name, getattr(node, "decorator_list", ()))
        or any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in nodes)
        or any(
            isinstance(inner, analysis.JUMPS)
            for each in nodes
            if isinstance(each, analysis.TRIES)
            for inner in analysis.own_nodes(each.finalbody)
        )
    )


def convert_function(node: Any, class_name: str | None) -> Any:
    """A converted copy of a `def` or a lambda, or the node itself if it must stay as it is."""
    nodes = list(analysis.own_nodes(analysis.body_of(node)))
    if _must_stay(node, nodes):
        return node
    positional = [*node.args.posonlyargs, *node.args.args]
    receiver = positional[0].arg if positional and class_name else None
    expressions = Expressions(receiver, lambda inner: convert_function(inner, class_name))
    if isinstance(node, ast.Lambda):
        return replaced(node, body=expressions(node.body))
    return replaced(node, body=_Converter(node, nodes, class_name, expressions).body())


class _Converter:
    def __init__(
        self, function: Any, nodes: list[Any], class_name: str | None, expressions: Expressions
    ) -> None:
        self._function, self._class_name, self._expressions = function, class_name, expressions
        self._globals = frozenset(n for e in nodes if isinstance(e, ast.Global) for n in e.names)
        self._nonlocals = frozenset(
            n for e in nodes if isinstance(e, ast.Nonlocal) for n in e.names
        )
        self._shared = self._globals | self._nonlocals
        self._inner_functions = [each for each in nodes if isinstance(each, analysis.SCOPES)]
        structures = [each for each in nodes if isinstance(each, (ast.If, *analysis.LOOPS))]
        self._has_structures = bool(structures)
        self._lowers_return = any(ast.Return in analysis.jumps([each]) for each in structures)
        self._locals = (analysis.assigned(function.body) | set(parameters(function))) - self._shared
        reads_frame = any(isinstance(each, ast.Name) and each.id in _READS_FRAME for each in nodes)
        self._visible = self._locals if reads_frame else NOTHING
        self._stops: list[str] = []  # The flags of the loops around the current statement.
        self._flags = {SKIP, RETURNED, RESULT}
        self._numbers = itertools.count()

    def body(self) -> Block:
        body = list(self._function.body)
        if not self._has_structures:
            return self._expressions(body)
        start = [body.pop(0)] if ast.get_docstring(self._function, clean=False) is not None else []
        if self._lowers_return and not analysis.always_jumps(body):
            body.append(placed(ast.Return(None), self._function))
        landings: Landings = dict.fromkeys((*analysis.JUMPS, ast.Raise), self._shared)
        converted = self._block(body, self._shared, landings)
        start += self._declarations(self._shared)
        # A variable that only blocks assign must still belong to the function.
        bindings = [assign(name, None) for name in sorted(self._locals | self._flags)]
        start.append(ast.If(ast.Constant(False), bindings, []))
        start += _cleared({RETURNED, RESULT} if self._lowers_return else set())
        if self._lowers_return:
            converted.append(ast.Return(call("result", load(RESULT))))
        return start + converted

    def _declarations(self, names: Names) -> Block:
        kinds = (ast.Global, names & self._globals), (ast.Nonlocal, names - self._globals)
        return [kind(sorted(chosen)) for kind, chosen in kinds if chosen]

    def _jumps(self, block: Sequence[ast.stmt]) -> set[type]:
        """The kinds of jump that set flags."""
        return analysis.jumps(block) - (set() if self._lowers_return else {ast.Return})

    def _block(self, block: Sequence[ast.stmt], live: Names, landings: Landings) -> Block:
        """Convert statements, after which the names in `live` are still needed."""
        jumping = (index for index, node in enumerate(block[:-1]) if self._jumps([node]))
        end = next(jumping, len(block)) + 1
        block, rest = list(block[:end]), list(block[end:])
        parts = []
        if rest and (merged := _with_rest_inside(block[-1], rest)):
            block[-1] = merged
        elif rest and not analysis.always_jumps(block):
            parts.append(self._guard(rest, self._jumps(block[-1:]), live, landings))
            live = analysis.live_before(rest, live, landings)
        for node in reversed(block):
            converted = self._statement(node, live, landings)
            header = getattr(node, "test", None) or getattr(node, "iter", node)
            parts.append([placed(each, header) for each in converted])
            live = analysis.live_before([node], live, landings)
        return [node for part in reversed(parts) for node in part]

    def _guard(self, rest: Block, kinds: set[type], live: Names, landings: Landings) -> Block:
        """Run the rest of a block unless a jump of one of these kinds has happened."""
        jumped = NOTHING.union(*(landings[kind] for kind in kinds))
        converted = _cleared(self._changed_flags(rest)) + self._block(rest, live, landings)
        needs = jumped, self._needed_after(rest, live, landings)
        choice = self._choice(load(SKIP), ([assign(SKIP, True)], converted), needs, rest)
        return [placed(node, rest[0]) for node in choice]

    def _needed_after(self, block: Block, live: Names, landings: Landings) -> Names:
        """The names whose values matter when control leaves a block in any way."""
        landed = [landings[kind] for kind in (*analysis.jumps(block), ast.Raise)]
        return (NOTHING if analysis.always_jumps(block) else live).union(*landed)

    def _statement(self, node: Any, live: Names, landings: Landings) -> Block:
        if isinstance(node, ast.If):
            blocks = [self._block(block, live, landings) for block in (node.body, node.orelse)]
            needs = [self._needed_after(b, live, landings) for b in (node.body, node.orelse)]
            return self._choice(
                self._expressions(node.test), blocks, needs, node.body + node.orelse
            )
        if isinstance(node, analysis.LOOPS):
            return self._loop(node, live, landings)
        if isinstance(node, analysis.TRIES):
            return [self._try(node, live, landings)]
        if isinstance(node, ast.With):
            body = self._block(node.body, live, landings)
            return [replaced(node, items=self._expressions(node.items), body=body)]
        if isinstance(node, ast.Match):
            cases = [
                replaced(
                    c, guard=self._expressions(c.guard), body=self._block(c.body, live, landings)
                )
                for c in node.cases
            ]
            return [replaced(node, subject=self._expressions(node.subject), cases=cases)]
        if self._jumps([node]):
            return self._jump(node)
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            return [ast.Pass()]
        if isinstance(node, ast.AnnAssign):  # A nonlocal name may have no annotation.
            value = self._expressions(node.value)
            return [ast.Pass() if value is None else ast.Assign([node.target], value)]
        return [self._expressions(node)]

    def _jump(self, node: Any) -> Block:
        if isinstance(node, ast.Return):
            raised = [assign(flag, True) for flag in (SKIP, RETURNED, *self._stops)]
            return [assign(RESULT, self._expressions(node.value)), *raised]
        flags = [SKIP, self._stops[-1]] if isinstance(node, ast.Break) else [SKIP]
        return [assign(flag, True) for flag in flags]

    def _try(self, node: Any, live: Names, landings: Landings) -> ast.stmt:
        before_finally, in_clauses, in_body = analysis.inside_try(node, live, landings)
        kinds = self._jumps(node.body)
        # An exception on the way out cancels a jump.
        undo = _cleared(self._changed_flags(node.body)) if kinds else []
        if kinds and node.orelse:
            orelse = self._guard(node.orelse, kinds, before_finally, in_clauses)
        else:
            orelse = self._block(node.orelse, before_finally, in_clauses)
        after_body = analysis.live_before(node.orelse, before_finally, in_clauses)
        after_finally = live.union(*landings.values())
        return replaced(
            node,
            body=self._block(node.body, after_body, in_body),
            handlers=[
                replaced(h, body=undo + self._block(h.body, before_finally, in_clauses))
                for h in node.handlers
            ],
            orelse=orelse,
            finalbody=self._block(node.finalbody, after_finally, landings),
        )

    def _define(self, body: Block, names: Names, args: Sequence[str] = ()) -> ast.FunctionDef:
        name = f"{PREFIX}block{next(self._numbers)}"
        declarations = self._declarations(names | self._visible | self._flags | self._globals)
        return syntax.function(name, syntax.arguments(args), declarations + body)

    def _changed_flags(self, block: Sequence[ast.stmt]) -> set[str]:
        kinds = self._jumps(block)
        flags = {SKIP} if kinds else set()
        flags.update(self._stops[-1:] if ast.Break in kinds else ())
        flags.update((RETURNED, RESULT, *self._stops) if ast.Return in kinds else ())
        return flags

    def _read_by_closures(self, nodes: Sequence[Any]) -> Names:
        """The names that functions defined earlier may read at any later time."""
        line = nodes[0].lineno if nodes else 0
        return analysis.read(*(each for each in self._inner_functions if each.lineno < line))

    def _state(self, nodes: Sequence[Any], names: Names) -> ast.expr:
        """The variables, attributes and items that the runtime is to follow."""
        paths = []
        for text, node in sorted(analysis.assigned_paths(nodes).items()):
            is_item = isinstance(node, ast.Subscript)
            key = node.slice if is_item else mangled(node.attr, self._class_name)
            paths.append([text, is_item, syntax.thunk([node.value, key])])
        return syntax.expression([syntax.thunk([*map(load, sorted(names))]), paths])

    def _spelled(self, names: Any) -> tuple[str, ...]:
        return tuple(sorted(mangled(name, self._class_name) for name in names))

    def _choice(
        self, test: ast.expr, blocks: Sequence[Block], needs: Sequence[Names], nodes: Block
    ) -> Block:
        changed, flags = analysis.assigned(nodes), self._changed_flags(nodes) | {SKIP}
        functions = [self._define(block, changed) for block in blocks]
        needed = [self._spelled((changed & need) | flags) for need in needs]
        wished = self._spelled(changed & (self._read_by_closures(nodes) | self._visible))
        state = self._state(nodes, changed | flags)
        args = test, *(load(each.name) for each in functions), state, tuple(needed), wished
        return [*functions, ast.Expr(call("if_statement", *args))]

    def _loop(self, node: Any, live: Names, landings: Landings) -> Block:
        head = analysis.live_at_head(node, live, landings)
        kinds = self._jumps(node.body)
        stop = f"{PREFIX}stop{next(self._numbers)}"
        self._flags.add(stop)
        self._stops.append(stop)
        body = self._block(node.body, head, {**landings, ast.Break: live, ast.Continue: head})
        flags = (self._changed_flags(node.body) - {SKIP}) | {stop}
        self._stops.pop()

        is_for = isinstance(node, ast.For)
        nodes = [node.target if is_for else node.test, *node.body]
        changed = analysis.assigned(nodes)
        body = [assign(SKIP, False)] * bool(kinds) + body
        if is_for:
            item = f"{PREFIX}item"
            binding = placed(ast.Assign([self._expressions(node.target)], load(item)), node.target)
            functions = [self._define([binding, *body], changed, [item])]
            source = self._expressions(node.iter)
        else:
            test = placed(ast.Return(self._expressions(node.test)), node.test)
            functions = [self._define(body, changed), self._define([test], changed)]
            source = load(functions[1].name)
        leaving = live | landings[ast.Return]
        carried = changed & (head | leaving | self._read_by_closures(nodes) | self._visible)
        can_stop = bool(kinds - {ast.Continue})
        description = [
            self._state(nodes, changed | flags),
            self._spelled(carried | (flags if can_stop else set())),
            self._spelled(changed & analysis.read_by_step(node)),
            stop,
            self._options(node.body[0]),
        ]
        helper = "for_statement" if is_for else "while_statement"
        run = ast.Expr(call(helper, source, load(functions[0].name), description))
        result = [assign(stop, False), *functions, run]
        if kinds:
            is_endless = not is_for and getattr(node.test, "value", None) in (True, 1)
            only_returns = is_endless and ast.Break not in kinds
            result.append(assign(SKIP, ast.Return in kinds and (only_returns or load(RETURNED))))
        otherwise = self._block(node.orelse, live, landings)
        if not (otherwise and can_stop):
            return result + otherwise
        needs = leaving, self._needed_after(node.orelse, live, landings)
        return result + self._choice(load(stop), ([], otherwise), needs, node.orelse)

    def _options(self, first: Any) -> Any:
        """The arguments of `set_loop_options`, which the runtime needs before the first step."""
        directive = first.value if isinstance(first, ast.Expr) else None
        if isinstance(directive, ast.Call) and _last_name(directive) == "set_loop_options":
            return syntax.thunk(replaced(directive, func=syntax.helper("LoopOptions")))
        return None


def _cleared(flags: set[str]) -> Block:
    """Statements that say that no jump has happened."""
    names = sorted(flags | {SKIP})
    return [assign(name, syntax.helper("UNDEFINED") if name == RESULT else False) for name in names]


def _with_rest_inside(node: ast.stmt, rest: Block) -> ast.stmt | None:
    """Move what follows an `if` into its one branch that goes on, which saves a second `If`."""
    if isinstance(node, ast.If):
        for field, other in (("orelse", node.body), ("body", node.orelse)):
            if analysis.always_jumps(other):
                return replaced(node, **{field: getattr(node, field) + rest})
    return None
