"""The CUDA target: each kernel graph as Numba device functions, and the runtime that runs them."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from opgen.kernel.graph import Node, Op
from opgen.kernel.passes import Pass, Total
from opgen.library import Library, Operator
from opgen.naming import PYTHON_FIELDS, Reserved
from opgen.spec.model import TensorField
from opgen.targets.base import WIDTH, File, Target, copied, render
from opgen.targets.listing import Binding, Code, Line, Listing
from opgen.targets.python_text import docstring
from opgen.types.tree import spell

# What language.py offers, in the order in which imports are sorted.
_LANGUAGE = """
    Entry Kernel Loop Number Pass Real Total Values clip device dtype_of exp flag float64 inf
    isfinite isnan log maximum minimum pow powi round_like scalars sign slot sqrt tanh
"""
_FUNCTIONS = {Op.MIN: "minimum", Op.MAX: "maximum"}


@dataclass(frozen=True)
class Step:
    name: str
    description: str
    statements: list[str]
    """Those of a pass's `uniforms`, or of a total's term."""
    element: list[str] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class KernelView:
    docstring: str
    imports: list[str]
    scalars: list[str]
    steps: list[Step]
    finish: list[str]
    results: list[int]
    slot_count: int


class _NumbaListing(Listing):
    reserved = Reserved(frozenset(keyword.kwlist), r"\w*_of_entry").plus(
        f"{_LANGUAGE} abs element entry real set_double uniform uniforms values I O l"
    )

    def statements(self, lines: list[Line]) -> list[str]:
        return [f"{line.name} = {line.code}" for line in lines]

    def literal(self, value: float, per_element: bool) -> Code:
        text = "inf - inf" if math.isnan(value) else repr(value)
        return Code(f"{'real' if per_element else 'float64'}({text})")

    def slot(self, index: int) -> str:
        return f"slot(entry, {index})"

    def operation(self, node: Node, operands: list[Code]) -> Code:
        tight = [operand.at_least(Binding.NOT) for operand in operands]
        match node.op:
            case Op.TRUTH:
                return Code(str(bool(node.value)))
            case Op.LOAD if node.field:
                return Code(f"{node.field.name}_of_entry(entry)")
            case Op.SPREAD:
                return Code(f"real({operands[0].text})")
            case Op.DTYPE:
                return Code(f"dtype_of(entry, {self.position(node.field)})")
            case Op.NOT:
                return Code(f"not {operands[0].at_least(Binding.ATOM)}", Binding.NOT)
            case Op.AND | Op.OR:
                return Code(f" {node.op.name.lower()} ".join(tight), Binding.LOGIC)
            case Op.SELECT:
                return Code("{1} if {0} else {2}".format(*tight), Binding.SELECT)
        function = _FUNCTIONS.get(node.op, node.op.name.lower())
        return Code(f"{function}({', '.join(operand.text for operand in operands)})")


def kernel_view(op: Operator) -> KernelView:
    kernel = op.kernel
    assert kernel is not None
    steps = []
    for number, step in enumerate(kernel.steps, 1):
        if isinstance(step, Pass):
            steps.append(_pass(op, step, f"pass_{number}"))
        else:
            listing, name = _NumbaListing(op, step.reads), f"total_{number}"
            body = listing.statements(listing.compute([*step.node.args, *step.keeps]))
            for node, slot in step.keeps.items():
                body.append(f"set_double(entry[1], {slot}, float64({listing.code(node)}))")
            body.append(f"return {listing.code(step.node.args[0])}")
            arguments = [name, f"slot={kernel.slots[step.node]}", *_needed(op, step)]
            steps.append(Step(name, f"Total({', '.join(arguments)})", body))

    listing, values = _NumbaListing(op), [store.value for store in kernel.results]
    finish = listing.statements(listing.compute(values))
    finish += _returning([listing.code(node) for node in values]) if values else []

    lines = [line for s in steps for line in (s.description, *s.statements, *s.element)] + finish
    words = set(re.findall(r"\w+(?!\w*=[^=])", " ".join(lines)))
    scalars = [_scalars(op, t) for t in op.tensors if _scalars(op, t).split()[0] in words]
    words |= {"Kernel", "Entry", "device"} | ({"scalars"} if scalars else set())
    words |= {"Loop", "Real", "Values"} if "Pass" in words else set()
    words |= ({"Number"} if "Total" in words else set()) | ({"Values"} if finish else set())
    if "set_double" in words:
        scalars.insert(0, "from .._runtime.cuda.table import set_double")
    source = [f"    {line}" for line in kernel.source.splitlines()]
    return KernelView(
        docstring=docstring([f"The kernel of {op.name}:", "", *source], 0),
        imports=[name for name in _LANGUAGE.split() if name in words],
        scalars=scalars,
        steps=steps,
        finish=finish,
        results=[op.tensors.index(store.tensor) for store in kernel.results],
        slot_count=kernel.slot_count,
    )


def _needed(op: Operator, step: Pass | Total) -> list[str]:
    assert op.kernel is not None
    return [f"needed_slot={op.kernel.slots[step.needed]}"] if step.needed else []


def _scalars(op: Operator, tensor: TensorField) -> str:
    position, dtypes = op.tensors.index(tensor), [f'"{d}"' for d in op.dtypes_of(tensor)]
    return f"{tensor.name}_of_entry = scalars({position}, {', '.join(dtypes)})"


def _pass(op: Operator, step: Pass, name: str) -> Step:
    assert op.kernel is not None
    listing = _NumbaListing(op)
    loaded = [listing.declare(node) for node in step.loads]
    # A kernel is compiled for the tensors that are given, so their guards are constants.
    guards = [listing.declare(node) for node in step.guards]
    varying = [node for node in step.uniforms if node not in step.guards]
    head = listing.statements(listing.compute(varying, name_roots=True))
    uniforms = [listing.code(node) for node in varying]
    pairs = zip(varying, uniforms, strict=True)
    head += _returning([f"flag({code})" if node.is_condition else code for node, code in pairs])

    body = _unpacking(uniforms, "uniform") + _unpacking(loaded, "values")
    body += listing.statements(listing.compute(step.outputs))
    body += _returning([listing.code(node) for node in step.outputs])

    reductions = [f'("{n.op.name.lower()}", {op.kernel.slots[n]})' for n in step.reductions]
    lists = {
        "reads": [str(op.tensors.index(tensor)) for tensor in step.reads],
        "writes": [str(op.tensors.index(tensor)) for tensor in step.writes],
        "reductions": reductions,
        "guards": [str(listing.position(node.field)) for node in step.guards],
    }
    arguments = [f"{key}=[{', '.join(items)}]" for key, items in lists.items() if items]
    return Step(
        name, f"Pass({', '.join([name, *arguments, *_needed(op, step)])})", head, body, guards
    )


def _tuple(before: str, items: Sequence[str], after: str) -> list[str]:
    line = f"{before}{', '.join(items)}{after}"
    if len(items) < 2:
        return [f"{before}({''.join(items)}{',' * len(items)}){after}"]
    if len(line) <= WIDTH - 8:
        return [line]
    return [f"{before}(", *(f"    {item}," for item in items), f"){after}"]


def _returning(items: Sequence[str]) -> list[str]:
    return _tuple("return ", items, "")


def _unpacking(names: Sequence[str], source: str) -> list[str]:
    return _tuple("", names, f" = {source}") if names else []


def _files(library: Library) -> Iterator[File]:
    package = f"python/{library.name}"
    yield from copied("cuda/runtime", f"{package}/_runtime/cuda", "*.py")
    yield File(f"{package}/_kernels/__init__.py", str)
    for op in library.with_variants:
        if op.kernel:
            yield File(f"{package}/_kernels/{op.name}_kernel.py", partial(_kernel, op), op.origin)
    modules = {n: text for n, text in library.hand_written.files.items() if n.endswith(".py")}
    for name, text in ({"__init__.py": ""} | modules).items() if modules else ():
        yield File(f"{package}/_impl/{name}", partial(str, text), f"impl/{name}")


def _kernel(op: Operator) -> str:
    return render("cuda/kernel.py", kernel=kernel_view(op))


def launcher_parameters(op: Operator) -> list[str]:
    return [f"{PYTHON_FIELDS.spell(f.name)}: {spell(f.type, 'cuda', '')}" for f in op.fields]


def _signature(library: Library, op: Operator) -> str:
    """That of a hand-written launcher."""
    lines = [f"    {parameter}," for parameter in ("stream", *launcher_parameters(op))]
    return "\n".join([f"def {PYTHON_FIELDS.spell(op.name)}(", *lines, ") -> None: ..."])


TARGET = Target("cuda", "CUDA", ("python",), _files, lambda library: (), _signature)
