"""Calls of `sum`, `mean`, `amax`, `any`, `all` and `total`, as graph nodes."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from opgen.diagnostics import Problem, quoted
from opgen.kernel.scopes import Scope
from opgen.model.graph import PER_CALL, PER_ENTRY, Axis, Node, Op, unit_of

if TYPE_CHECKING:
    from opgen.kernel.expressions import Expressions


MAX_CHAINED_REDUCTIONS = 32  # Each is a pass that repeats the work of those before it.
REDUCTIONS = ("sum", "mean", "amax", "any", "all")


def _under(expressions: Expressions, call: ast.Call, function: str, scope: Scope) -> Problem:
    message = f"{function}() under a per-{unit_of(scope.condition)} condition"
    hint = "compute it before the condition, or move the condition into its argument"
    return expressions.syntax.error(call, message, hint)


def named_axes(expressions: Expressions, nodes: list[ast.expr]) -> list[str]:
    found = []
    for node in nodes:
        text = ast.unparse(node)
        if (axis := expressions.axis_names.get(text)) is None:
            hint = f"the axes are {', '.join(expressions.axis_names)}"
            raise expressions.syntax.error(node, f"{quoted(text)} is not an axis", hint)
        if axis in found:
            raise expressions.syntax.error(node, f"axis {text} is named twice")
        found.append(axis)
    return found


def reduction(
    expressions: Expressions,
    call: ast.Call,
    function: str,
    argument: ast.expr,
    named: list[str],
    scope: Scope,
) -> Node:
    graph = expressions.graph
    if Axis.ELEMENT in scope.condition:
        raise _under(expressions, call, function, scope)
    term = (expressions.condition if function in ("any", "all") else expressions.number)(
        argument, scope
    )
    if not term.per_element:
        hint = "total() adds over the entries, and numel() counts elements"
        raise expressions.syntax.error(argument, f"{function}() needs a per-element value", hint)
    if term.depth >= MAX_CHAINED_REDUCTIONS:
        message = f"more than {MAX_CHAINED_REDUCTIONS} reductions that each need the one before"
        raise expressions.syntax.error(call, message, "split the operator")
    axes = expressions.in_order(named or term.along)

    def reduced(op: Op, terms: Node) -> Node:
        return graph.reduce(op, terms, axes) if axes else graph.apply(op, terms)

    if function in ("sum", "amax"):
        return reduced(Op[function.upper()], term)
    if function == "mean":
        sum_ = reduced(Op.SUM, term)
        return graph.apply(
            Op.DIV, sum_, graph.size(axes) if axes else graph.read(Op.NUMEL, PER_ENTRY)
        )
    # Both ask whether some element is a witness; with none, amax is 0 or -inf.
    witness = term if function == "any" else graph.apply(Op.NOT, term)
    largest = reduced(Op.AMAX, expressions.as_number(witness))
    return graph.apply(Op.GT if function == "any" else Op.LE, largest, graph.constant(0))


def total(expressions: Expressions, call: ast.Call, argument: ast.expr, scope: Scope) -> Node:
    if scope.condition != PER_CALL:
        raise _under(expressions, call, "total", scope)
    term = expressions.number(argument, scope)
    if term.per_element:
        raise expressions.syntax.error(
            argument, "total() needs a per-entry value", "use total(sum(x))"
        )
    return expressions.graph.apply(Op.TOTAL, term)
