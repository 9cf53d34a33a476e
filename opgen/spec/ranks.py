"""An optimizer whose step is one of several operators, chosen by each weight's rank."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.diagnostics import Report
from opgen.model.graph import Op
from opgen.model.library import Library, Operator
from opgen.model.signature import Optimizer, Param


def check_ranks(library: Library, report: Report) -> None:
    """Only now, since the operators may be in any file."""
    for first, optimizer in library.optimizers:
        steps = library.steps_of(optimizer)
        for op, own in steps if len(steps) > 1 else ():
            within = report.within(f"optimizer '{own.name}' of '{op.name}'")
            if any(it.ranks == own.ranks for other, it in steps if other.name < op.name):
                hint = "rename one, or give their weights shapes of different rank"
                within.error(own.span, "another operator's optimizer has the same name", hint)
                continue
            for message, hint in _mismatches(op, own, first, optimizer):
                within.error(own.span, message, hint)


def _mismatches(
    op: Operator, own: Optimizer, first: Operator, model: Optimizer
) -> Iterator[tuple[str, str]]:
    why = "operators whose optimizers have one name make one class"
    if _constructor(op, own) != _constructor(first, model):
        message = (
            f"its parameters, 'step', 'positional' or 'eager_state' differ from {first.name}'s"
        )
        yield message, why
    has_total = op.has_kernel and any(node.op is Op.TOTAL for node in op.kernel.nodes)
    if has_total or own.methods or any(state.is_in_groups for state in own.states):
        message = "it has a total, a method or state that weights share"
        yield message, f"{why}, which steps each weight by itself"


def _constructor(op: Operator, optimizer: Optimizer) -> object:
    def named(it: Param | str | None) -> object:
        return it.name if isinstance(it, Param) else it

    params = [(it.name, it.each, it.type, it.length, it.default, it.bounds) for it in op.params]
    positions = (*optimizer.options[: optimizer.positional], *optimizer.torch_positional)
    return params, named(optimizer.step), list(map(named, positions)), optimizer.eager_state
