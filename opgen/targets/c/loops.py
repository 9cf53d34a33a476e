"""The functions of an operator's C file, as its template prints them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from opgen.model.graph import Kind, Node, Op
from opgen.model.library import Operator
from opgen.targets.c.listing import KernelListing, suffixed
from opgen.targets.common.scheduled import scheduled


@dataclass(frozen=True)
class Function:
    """Of an entry's slots."""

    name: str
    statements: list[str]
    result: str = "void"


@dataclass(frozen=True)
class Power:
    """A loop that puts the bases of an `x ** n` in an array, where they are raised together.

    Squaring takes a loop of its own, and compilers vectorise only innermost loops.
    """

    array: str
    statements: list[str]
    base: str
    function: str
    exponent: str


@dataclass(frozen=True)
class Loop:
    name: str
    element: str
    """The type that its arrays hold."""
    unused: list[str]
    head: list[str]
    powers: list[Power]
    body: list[str]
    stores: list[str]
    widest: str
    """The last instruction set that it is compiled for."""
    tensor_count: str
    """An expression for how many tensors it asks for the memory ahead of."""
    flag: str = ""
    """A bool parameter, for each value of which it is compiled."""
    pairs: list[str] = field(default_factory=list)
    """If it goes over pairs of bfloat16, the words in which `body` gathers what it stores."""
    has_lanes: bool = False
    """Whether it reduces over the row that it goes along."""


def precisions_of(op: Operator) -> list[Kind]:
    optional = {tensor.name for tensor in op.tensors if tensor.optional}
    rows = op.accepted_combinations
    return sorted({op.precision(row, absent) for row in rows for absent in ((), optional)})


def filling(
    op: Operator, known: Mapping[Node, int], values: Mapping[str, Node], result: Node | None = None
) -> list[str]:
    """The body of a function that reads the `known` slots, and puts `values` in theirs."""
    listing = KernelListing(op, Kind.FLOAT64, known)
    body = listing.compute([*values.values(), *filter(None, [result])])
    body += [f"{listing.slot(slot)} = {listing.code(node)};" for slot, node in values.items()]
    if result:
        body += ["(void)entry;"] * ("entry" not in listing.used)
        body.append(f"return {listing.code(result)};")
    return body


def skipping(op: Operator, needed: Node | None) -> list[str]:
    return [f".may_skip = true, .needed_slot = {scheduled(op).slot(needed)}"] if needed else []


def joined(reduction: Node, running: str, term: str, precision: Kind) -> str:
    """The statement that brings a term into a running result."""
    if reduction.op is Op.SUM:
        return f"{running} += {term};"
    return f"{running} = {suffixed('og_max', precision)}({running}, {term});"


def powers_of(listing: KernelListing, outputs: Iterable[Node]) -> list[Power]:
    """Those that the outputs need. From here on, the listing reads them from their arrays."""
    powers = []
    for node in listing.missing(outputs):
        if node.op is Op.POWER and not listing.is_read(node):
            array, block = listing.locals.fresh("powers"), listing.block()
            statements = block.compute(node.args)
            base, exponent = map(block.code, node.args)
            function = suffixed("og_raise", listing.precision)
            powers.append(Power(array, statements, base, function, exponent))
            listing.bind(node, f"{array}[i - start]")
    return powers
