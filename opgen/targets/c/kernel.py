"""One operator's C file: its schedule printed as plain loops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from opgen.kernel.functions import APPROXIMATIONS
from opgen.kernel.primitives import Binding
from opgen.kernel.schedule import Pass, Total
from opgen.model.graph import Kind, Node, Op, needed_for
from opgen.model.library import Operator
from opgen.model.signature import TensorField
from opgen.targets.c import names
from opgen.targets.c.listing import TYPES, KernelListing
from opgen.targets.c.loops import (
    Function,
    Loop,
    filling,
    joined,
    powers_of,
    precisions_of,
    skipping,
)
from opgen.targets.c.program import ProgramPrinter, ProgramView, axis_bits
from opgen.targets.common.base import once, render
from opgen.targets.common.listing import Code
from opgen.targets.common.scheduled import scheduled
from opgen.types.registry import Dtype


class Pairs(Enum):
    """The loops over words of two bfloat16 values, by how they round."""

    NEAREST = "bfloat16_pairs"
    STOCHASTIC = "stochastic_pairs"


@dataclass(frozen=True)
class Step:
    name: str
    initializers: list[str]
    functions: list[Function]
    loops: list[Loop] = field(default_factory=list)
    reductions: list[str] = field(default_factory=list)
    program: ProgramView | None = None


@once
def source(op: Operator) -> str:
    constants = scheduled(op)
    plan = constants.schedule
    results = {constants.slots[index]: store for index, store in plan.result_slots.items()}
    return render(
        "c/kernel.c",
        name=op.name,
        source=[names.harmless(line) for line in op.kernel.source.splitlines()],
        constants=constants,
        prepare=filling(op, {}, {constants.slot(node): node for node in plan.host}),
        axis_bits=axis_bits(op),
        steps=list(_steps(op)),
        finish=filling(op, plan.slots, {slot: store.value for slot, store in results.items()}),
        results={constants.field(store.tensor): slot for slot, store in results.items()},
        widening=[_bits(op, op.widening(row)) for row in op.accepted_combinations],
    )


def _bits(op: Operator, tensors: Iterable[TensorField]) -> list[str]:
    return [f"OG_BIT({scheduled(op).field(tensor)})" for tensor in tensors]


def _steps(op: Operator) -> Iterator[Step]:
    printer = ProgramPrinter(op)
    for number, step in enumerate(scheduled(op).schedule.steps, 1):
        if isinstance(step, Pass):
            yield _pass(op, step, f"pass_{number}")
        elif isinstance(step, Total):
            yield _total(op, step, f"total_{number}")
        else:
            functions, loops, view = printer.parts(step, name := f"program_{number}")
            initializers = [
                f".program = &{name}, .runner = &og_program_runner",
                *skipping(op, step.needed),
            ]
            yield Step(name, initializers, functions, loops, program=view)


def _total(op: Operator, step: Total, name: str) -> Step:
    constants = scheduled(op)
    keeps = {constants.slots[index]: node for node, index in step.keeps.items()}
    initializers = [
        f".term = {name}",
        f".slot = {constants.slot(step.node)}",
        *skipping(op, step.needed),
    ]
    term = filling(op, step.reads, keeps, result=step.node.args[0])
    return Step(name, initializers, [Function(name, term, "double")])


def _pass(op: Operator, step: Pass, name: str) -> Step:
    optional = {tensor.name for tensor in op.tensors if tensor.optional}
    precisions = precisions_of(op)
    loops = {str(it): _loop(op, step, f"{name}_{it}", it) for it in precisions}
    fits_pairs = not (step.reductions or loops[min(precisions)].powers)
    if fits_pairs and any(
        _is_bfloat16(op, step, row, optional) for row in op.accepted_combinations
    ):
        loops |= {it.value: _loop(op, step, f"{name}_{it.value}", Kind.FLOAT32, it) for it in Pairs}

    suffixes = {"loops": ""}
    if step.optionals:
        suffixes = {"loops": "_with_optionals", "without_optionals": "_without_optionals"}
    initializers = [
        f".{member}.{kind} = OG_VARIANTS({loop.name}{suffix}, {loop.widest})"
        for member, suffix in suffixes.items()
        for kind, loop in loops.items()
    ]
    for key, tensors in (("reads", step.reads), ("writes", step.writes)):
        bits = " |\n     ".join(_bits(op, tensors))
        initializers += [f".{key} = {bits}"] if bits else []
    if step.reductions:
        count = f".reduction_count = {len(step.reductions)}"
        initializers += [count, f".reductions = {name}_reductions"]
    keeps = {scheduled(op).slots[index]: node for node, index in step.keeps.items()}
    initializers += [f".prepare = prepare_{name}"] if keeps else []
    prepare = Function(f"prepare_{name}", filling(op, scheduled(op).schedule.slots, keeps))
    return Step(
        name,
        initializers + skipping(op, step.needed),
        functions=[prepare] if keeps else [],
        loops=[*loops.values()],
        reductions=[f"{{OG_{it.op.name}, {scheduled(op).slot(it)}}}" for it in step.reductions],
    )


def _is_bfloat16(
    op: Operator, step: Pass, combination: Sequence[Dtype | None], optional: set[str]
) -> bool:
    required = [tensor for tensor in step.reads + step.writes if not tensor.optional]
    used = {str(combination[op.positions[tensor.name]]) for tensor in required}
    return used == {"bfloat16"} and op.precision(combination, optional) is Kind.FLOAT32


class _LoopListing(KernelListing):
    def __init__(self, op: Operator, step: Pass, precision: Kind, in_pairs: bool) -> None:
        super().__init__(op, precision, {**scheduled(op).schedule.slots, **step.keeps})
        self._guards, self._in_pairs = set(step.guards), in_pairs
        self.arrays: dict[str, str] = {}
        """By the tensor's name."""

    def assignment(self, node: Node, name: str, code: str) -> str:
        return super().assignment(node, name, "optionals && " * (node in self._guards) + code)

    def operation(self, node: Node, operands: list[Code]) -> Code:
        if not (node.op is Op.LOAD and node.per_element and node.field):
            return super().operation(node, operands)
        element = f"{self.arrays[node.field.name]}[i]"
        element = f"og_unpack({element}, upper)" if self._in_pairs else element
        if node.field.optional:
            return Code(f"optionals ? {element} : 0", Binding.SELECT)
        return Code(element)


def _loop(
    op: Operator, step: Pass, name: str, precision: Kind, in_pairs: Pairs | None = None
) -> Loop:
    listing, real = _LoopListing(op, step, precision, bool(in_pairs)), TYPES[precision]
    element, written = "uint32_t" if in_pairs else real, {tensor.name for tensor in step.writes}
    head = listing.compute(step.uniforms, name_roots=True)
    for tensor in sorted({*step.reads, *step.writes}, key=lambda it: op.positions[it.name]):
        wanted = f"{tensor.name}_data" if tensor.each == tensor.name else tensor.name
        array = listing.arrays[tensor.name] = listing.locals.fresh(wanted)
        pointer = f"{'' if tensor.name in written else 'const '}{element} *const"
        head.append(
            f"{pointer} {array} = {listing.use('data')}[{listing.constants.field(tensor)}];"
        )
    lanes = [listing.locals.fresh(f"{node.op.name.lower()}s") for node in step.reductions]
    head += [f"{real} *const {it} = {listing.use('lanes')}[{n}];" for n, it in enumerate(lanes)]
    pairs = [listing.locals.fresh(f"{tensor.each}_pair") for tensor in step.writes if in_pairs]

    powers = powers_of(listing, step.outputs)
    body = listing.compute(step.outputs)
    values = [listing.code(store.value) for store in step.stores]
    for tensor, pair, value in zip(step.writes, pairs, values, strict=False):
        packed = f"og_pack({value}, upper)"
        if in_pairs is Pairs.STOCHASTIC:
            noise = listing.locals.fresh(f"{tensor.each}_noise")
            source = f"{listing.use('entry')}->noise[{listing.constants.field(tensor)}]"
            head.append(f"const og_noise {noise} = {source};")
            packed = f"og_pack_randomly({value}, upper, og_noise_in_memory({noise}, (uint32_t)i))"
        body.append(f"{pair} |= {packed};")
    stores = [
        f"{'if (optionals) ' * tensor.optional}{listing.arrays[tensor.name]}[i] = {value};"
        for tensor, value in zip(step.writes, pairs or values, strict=True)
    ]
    for lane, node in zip(lanes, step.reductions, strict=True):
        stores.append(joined(node, f"{lane}[i]", listing.code(node.args[0]), precision))
    unused = [it for it in ("entry", "data", "lanes") if it not in listing.used]
    # Wider vectors help only a loop that is short of arithmetic, not of memory.
    widest = "avx512" if in_pairs or _is_laborious(step, precision) else "avx2"
    used = {*step.reads, *step.writes}
    required, flag = len(used.difference(step.optionals)), "optionals" * bool(step.optionals)
    count = f"{flag} ? {len(used)} : {required}" if flag else str(required)
    return Loop(name, element, unused, head, powers, body, stores, widest, count, flag, pairs)


def _is_laborious(step: Pass, precision: Kind) -> bool:
    nodes = needed_for(step.outputs, known=set(step.uniforms))
    approximations = {it.name for it in APPROXIMATIONS}
    return any(
        node.name in approximations or (node.op is Op.SQRT and precision is Kind.FLOAT32)
        for node in nodes
        if node.per_element
    )
