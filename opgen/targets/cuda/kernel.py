"""One operator's Numba module: its schedule as device functions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from opgen.kernel.schedule import Pass, Total
from opgen.model.library import Operator
from opgen.model.signature import Field
from opgen.targets.common.base import WIDTH, render
from opgen.targets.common.python_text import docstring, tuple_of
from opgen.targets.common.scheduled import scheduled
from opgen.targets.cuda.listing import FUNCTION_NAMES, LANGUAGE, KernelListing


@dataclass(frozen=True)
class Step:
    kind: str
    name: str
    arguments: dict[str, str]
    statements: list[str]
    """Those of a pass's `uniforms`, or of a total's term."""
    element: list[str] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)


def source(op: Operator) -> str:
    constants, used = scheduled(op), {"Entry", "Kernel", "device"}
    plan = constants.schedule
    steps = [
        _pass(op, step, f"pass_{number}", used)
        if isinstance(step, Pass)
        else _total(op, step, f"total_{number}", used)
        for number, step in enumerate(plan.steps, 1)
        if isinstance(step, Pass | Total)
    ]
    listing, finish = KernelListing(op, plan.slots, used), []
    if values := [store.value for store in plan.results]:
        finish = listing.compute(values) + _returning([listing.code(node) for node in values])
        used.add("Values")
    scalars = [tensor for tensor in op.tensors if f"{tensor.name}_of_entry" in used]
    used |= {"scalars"} if scalars else set()
    quoted = [f"    {line}" for line in op.kernel.source.splitlines()]
    return render(
        "cuda/kernel.py",
        docstring=docstring([f"The kernel of {op.name}:", "", *quoted], 0),
        functions=sorted(used.intersection(FUNCTION_NAMES.values())),
        imports=[name for name in LANGUAGE if name in used],
        constants=constants,
        scalars={tensor.name: op.dtypes_of(tensor) for tensor in scalars},
        steps=steps,
        finish=finish,
        results=_listed(op, (store.tensor for store in plan.results)),
        widening=[_listed(op, op.widening(row)) for row in op.accepted_combinations],
    )


def _listed(op: Operator, tensors: Iterable[Field | None]) -> str:
    return "[{}]".format(", ".join(map(scheduled(op).field, tensors)))


def _skipping(op: Operator, step: Pass | Total) -> dict[str, str]:
    return {"needed_slot": scheduled(op).slot(step.needed)} if step.needed else {}


def _total(op: Operator, step: Total, name: str, used: set[str]) -> Step:
    constants, listing = scheduled(op), KernelListing(op, step.reads, used)
    used |= {"Number", "Total"}
    body = listing.compute([*step.node.args, *step.keeps])
    for node, slot in constants.named(step.keeps).items():
        body.append(f"{listing.use('set_slot')}(entry, {slot}, {listing.code(node)})")
    body.append(f"return {listing.code(step.node.args[0])}")
    return Step("Total", name, {"slot": constants.slot(step.node), **_skipping(op, step)}, body)


def _pass(op: Operator, step: Pass, name: str, used: set[str]) -> Step:
    constants = scheduled(op)
    listing = KernelListing(op, constants.schedule.slots, used)
    used |= {"Loop", "Pass", "Real", "Values"}
    loaded = [listing.declare(node) for node in step.loads]
    # A kernel is compiled for the tensors that are given, so their guards are constants.
    guards = [listing.declare(node) for node in step.guards]
    varying = [node for node in step.uniforms if node not in step.guards]
    head = listing.compute(varying, name_roots=True)
    uniforms = [listing.code(node) for node in varying]
    pairs = zip(varying, uniforms, strict=True)
    head += _returning([f"{listing.use('flag')}({x})" if n.is_condition else x for n, x in pairs])

    body = _unpacking(uniforms, "uniform") + _unpacking(loaded, "values")
    body += listing.compute(step.outputs)
    body += _returning([listing.code(node) for node in step.outputs])

    reductions = (f'("{it.op.name.lower()}", {constants.slot(it)})' for it in step.reductions)
    lists = {
        "reads": _listed(op, step.reads),
        "writes": _listed(op, step.writes),
        "reductions": "[{}]".format(", ".join(reductions)),
        "guards": _listed(op, (node.field for node in step.guards)),
    }
    arguments = {key: items for key, items in lists.items() if items != "[]"}
    return Step("Pass", name, arguments | _skipping(op, step), head, body, guards)


def _tuple(before: str, items: Sequence[str], after: str) -> list[str]:
    line = before + (", ".join(items) if len(items) > 1 else tuple_of(list(items))) + after
    if len(line) <= WIDTH - 8:
        return [line]
    return [f"{before}(", *(f"    {item}," for item in items), f"){after}"]


def _returning(items: Sequence[str]) -> list[str]:
    return _tuple("return ", items, "")


def _unpacking(names: Sequence[str], source: str) -> list[str]:
    return _tuple("", names, f" = {source}") if names else []
