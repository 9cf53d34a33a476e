"""The view of one operator's C file: its kernel graph printed as plain loops."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from opgen.kernel.graph import Extent, Node, Op
from opgen.kernel.passes import Kernel, Pass, Total
from opgen.library import Operator
from opgen.naming import Reserved
from opgen.spec.model import TensorField
from opgen.spec.values import round_to_float32
from opgen.targets.c import names
from opgen.targets.listing import Binding, Code, Line, Listing
from opgen.types.registry import SCALARS, Dtype

_FROM_MATH_H = {Op.SQRT: "sqrt", Op.ABS: "fabs", Op.EXP: "exp", Op.LOG: "log"}
_FROM_MATH_H |= {Op.TANH: "tanh", Op.POW: "pow"}
_PRECISIONS = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Function:
    name: str
    statements: list[str]
    loop: list[str] = field(default_factory=list)
    element: str = ""
    """The type that the loop's arrays hold."""


@dataclass(frozen=True)
class Step:
    name: str
    initializers: list[str]
    loops: list[Function] = field(default_factory=list)
    reductions: list[str] = field(default_factory=list)
    term: Function | None = None
    has_optionals: bool = False
    tensor_count: str = ""
    """An expression for how many tensors a loop goes over."""


@dataclass(frozen=True)
class KernelView:
    name: str
    source: list[str]
    prepare: Function | None
    steps: list[Step]
    finish: Function | None
    results: list[str]
    slot_count: int


class _CListing(Listing):
    reserved = Reserved(names.FIELDS.words, rf"{names.FIELDS.pattern}|og_\w*[^_]").plus(
        "ahead data end entry i lanes optionals size start upper "
        + " ".join(f"{f} {f}f" for f in _FROM_MATH_H.values())
    )

    def __init__(
        self, op: Operator, real: str = "double", slots: Mapping[Node, int] | None = None
    ) -> None:
        super().__init__(op, slots)
        self.real = real

    def type_of(self, node: Node) -> str:
        if node.is_condition:
            return "bool"
        if node.op is Op.DTYPE:
            return "og_dtype"
        return self.real if node.extent is Extent.ELEMENT else "double"

    def statements(self, lines: list[Line]) -> list[str]:
        return [f"const {self.type_of(line.node)} {line.name} = {line.code};" for line in lines]

    def literal(self, value: float, per_element: bool) -> Code:
        single = per_element and self.real == "float"
        value = round_to_float32(value) if single else value
        text = names.number(value, SCALARS["float" if single else "double"], "OG_INFINITY")
        return Code(text, Binding.PREFIX if text[0] in "-(" else Binding.ATOM)

    def slot(self, index: int) -> str:
        return f"entry->slots[{index}]"

    def operation(self, node: Node, operands: list[Code]) -> Code:
        tight = [operand.at_least(Binding.COMPARISON) for operand in operands]
        match node.op:
            case Op.TRUTH:
                return Code("true" if node.value else "false")
            case Op.PARAM:
                return Code(f"og_param(entry, {self.position(node.field)}, {node.value})")
            case Op.PRESENT if isinstance(node.field, TensorField):
                return Code(f"og_has_tensor(entry, {self.position(node.field)})")
            case Op.PRESENT:
                return Code(f"og_is_given(entry, {self.position(node.field)})")
            case Op.NUMEL:
                return Code("og_numel(entry)")
            case Op.LOAD:
                return Code(f"og_value(entry, {self.position(node.field)})")
            case Op.SPREAD if self.real == "double":
                return operands[0]
            case Op.SPREAD:
                return Code(f"(float){operands[0].at_least(Binding.ATOM)}", Binding.PREFIX)
            case Op.DTYPE:
                return Code(f"og_entry_dtype(entry, {self.position(node.field)})")
            case Op.NOT:
                return Code(f"!{operands[0].at_least(Binding.ATOM)}", Binding.PREFIX)
            case Op.AND | Op.OR:
                return Code((" && " if node.op is Op.AND else " || ").join(tight), Binding.LOGIC)
            case Op.SELECT:
                return Code("{} ? {} : {}".format(*tight), Binding.SELECT)
        function = _FROM_MATH_H.get(node.op, f"og_{node.op.name.lower()}")
        suffix = "f" if self.type_of(node.args[0]) == "float" else ""
        return Code(f"{function}{suffix}({', '.join(operand.text for operand in operands)})")


def kernel_view(op: Operator) -> KernelView:
    kernel = op.kernel
    assert kernel is not None
    steps = []
    for number, step in enumerate(kernel.steps, 1):
        if isinstance(step, Pass):
            steps.append(_pass(op, step, f"pass_{number}"))
        else:
            listing, name = _CListing(op, slots=step.reads), f"total_{number}"
            body = listing.statements(listing.compute([*step.node.args, *step.keeps]))
            body += [f"{listing.slot(at)} = {listing.code(n)};" for n, at in step.keeps.items()]
            body.append(f"return {listing.code(step.node.args[0])};")
            initializers = [f".term = {name}", f".slot = {kernel.slots[step.node]}"]
            initializers += _needed(kernel, step)
            steps.append(Step(name, initializers, term=_function(name, body, [], "entry")))

    results = list(enumerate(kernel.results, kernel.slot_count - len(kernel.results)))
    return KernelView(
        name=op.name,
        source=[names.harmless(line) for line in kernel.source.splitlines()],
        prepare=_fill(
            "prepare", _CListing(op, slots={}), {kernel.slots[n]: n for n in kernel.host}
        ),
        steps=steps,
        finish=_fill("finish", _CListing(op), {slot: store.value for slot, store in results}),
        results=[f"{{{op.tensors.index(store.tensor)}, {slot}}}" for slot, store in results],
        slot_count=kernel.slot_count,
    )


def _needed(kernel: Kernel, step: Pass | Total) -> list[str]:
    return [f".may_skip = true, .needed_slot = {kernel.slots[step.needed]}"] if step.needed else []


def _function(name: str, statements: list[str], loop: list[str], parameters: str) -> Function:
    used = set(re.findall(r"\w+", " ".join(statements + loop)))
    unused = [f"(void){word};" for word in parameters.split() if word not in used]
    return Function(name, unused + statements, loop)


def _fill(name: str, listing: _CListing, values: Mapping[int, Node]) -> Function | None:
    body = listing.statements(listing.compute(values.values()))
    body += [f"{listing.slot(slot)} = {listing.code(node)};" for slot, node in values.items()]
    return Function(name, body) if values else None


def _pass(op: Operator, step: Pass, name: str) -> Step:
    assert op.kernel is not None
    precisions = sorted({op.precision(row, o) for row in op.combinations for o in (True, False)})
    reductions = [f"{{OG_{node.op.name}, {op.kernel.slots[node]}}}" for node in step.reductions]
    loops = {p: _loop(_CListing(op, _PRECISIONS[p]), step, f"{name}_{p}") for p in precisions}
    if not reductions and any(_is_bfloat16(op, step, row) for row in op.combinations):
        loops["bfloat16_pairs"] = _pair_loop(_CListing(op, "float"), step, f"{name}_bfloat16_pairs")
    sets = {"loops": "_full", "bare_loops": "_bare"} if step.optionals else {"loops": ""}
    initializers = [
        f".{member}.{kind} = OG_VARIANTS({loop.name}{suffix})"
        for member, suffix in sets.items()
        for kind, loop in loops.items()
    ]
    for key, tensors in (("reads", step.reads), ("writes", step.writes)):
        bits = " | ".join(f"1u << {op.tensors.index(tensor)}" for tensor in tensors)
        initializers += [f".{key} = {bits}"] if bits else []
    if reductions:
        initializers += [
            f".reduction_count = {len(reductions)}",
            f".reductions = {name}_reductions",
        ]
    initializers += _needed(op.kernel, step)
    used = set(step.reads + step.writes)
    required = sum(not tensor.optional for tensor in used)
    count = f"optionals ? {len(used)} : {required}" if step.optionals else str(required)
    return Step(
        name, initializers, [*loops.values()], reductions, None, bool(step.optionals), count
    )


def _is_bfloat16(op: Operator, step: Pass, combination: Sequence[Dtype | None]) -> bool:
    operands = [tensor for tensor in step.reads + step.writes if not tensor.optional]
    used = {str(combination[op.tensors.index(tensor)]) for tensor in operands}
    return used == {"bfloat16"} and op.precision(combination, optionals=False) == "float32"


def _loads(listing: _CListing, step: Pass, elements: Mapping[TensorField, str]) -> list[str]:
    values = [f"optionals ? {elements[t]} : 0" if t.optional else elements[t] for t in step.reads]
    pairs = zip(step.loads, values, strict=True)
    return [f"const {listing.real} {listing.code(node)} = {value};" for node, value in pairs]


def _write(tensor: TensorField, array: str, code: str) -> str:
    return f"{'if (optionals) ' * tensor.optional}{array}[i] = {code};"


def _head(listing: _CListing, step: Pass, stored: str) -> tuple[list[str], dict[TensorField, str]]:
    """The statements before a loop, and the name of each tensor's array of `stored`."""
    for node in step.loads:
        listing.declare(node)
    lines = listing.compute(step.uniforms, name_roots=True)
    guards = step.guards
    head = listing.statements(
        [replace(it, code=f"optionals && {it.code}") if it.node in guards else it for it in lines]
    )
    arrays: dict[TensorField, str] = {}
    for index, tensor in enumerate(listing.op.tensors):
        if tensor in step.reads + step.writes:
            wanted = f"{tensor.name}_data" if tensor.each == tensor.name else tensor.name
            arrays[tensor] = listing.locals.fresh(wanted)
            const = "" if tensor in step.writes else "const "
            head.append(f"{const}{stored} *const {arrays[tensor]} = data[{index}];")
    return head, arrays


def _pair_loop(listing: _CListing, step: Pass, name: str) -> Function:
    head, arrays = _head(listing, step, "uint32_t")
    pairs = {tensor: listing.locals.fresh(f"{tensor.each}_pair") for tensor in step.writes}
    half = _loads(listing, step, {t: f"og_unpack({a}[i], upper)" for t, a in arrays.items()})
    half += listing.statements(listing.compute(step.outputs))
    half += [f"{pairs[s.tensor]} |= og_pack({listing.code(s.value)}, upper);" for s in step.stores]
    body = [
        *(f"uint32_t {pair} = 0;" for pair in pairs.values()),
        "OG_UNROLLED",
        "for (int upper = 0; upper < 2; ++upper) {",
        *(f"  {statement}" for statement in half),
        "}",
        *(_write(tensor, arrays[tensor], pair) for tensor, pair in pairs.items()),
    ]
    return replace(_function(name, head, body, "entry data lanes"), element="uint32_t")


def _loop(listing: _CListing, step: Pass, name: str) -> Function:
    real = listing.real
    head, arrays = _head(listing, step, real)
    body = _loads(listing, step, {tensor: f"{array}[i]" for tensor, array in arrays.items()})
    body += listing.statements(listing.compute(step.outputs))
    body += [_write(s.tensor, arrays[s.tensor], listing.code(s.value)) for s in step.stores]
    for index, node in enumerate(step.reductions):
        lanes, term = listing.locals.fresh(f"{node.op.name.lower()}s"), listing.code(node.args[0])
        head.append(f"{real} *const {lanes} = lanes[{index}];")
        largest = f"{lanes}[i] = og_max{'f' if real == 'float' else ''}({lanes}[i], {term});"
        body.append(f"{lanes}[i] += {term};" if node.op is Op.SUM else largest)
    return replace(_function(name, head, body, "entry data lanes"), element=real)
