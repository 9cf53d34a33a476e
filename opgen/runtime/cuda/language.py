"""What a generated kernel is written in, beside the functions of _kernels/functions.py."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, nan
from typing import TypeAlias

from numpy import float32, float64, uint64

from ..stages import Reducer
from . import device, lowest
from .aliases import Condition, Entry, Number, Real, Values
from .table import scalars, set_slot, slot

__all__ = [
    "Entry",
    "Number",
    "Real",
    "Values",
    "device",
    "float64",
    "inf",
    "nan",
    "scalars",
    "set_slot",
    "slot",
]

Loop: TypeAlias = tuple[Callable[[Entry], Values], Callable[[Values, Values], Values]]
"""`uniforms(entry)`, and `element(uniform, values)`, which gives the stores, then the terms."""

sqrt, _float32_bits = lowest.sqrt, lowest.float32_bits


@dataclass(frozen=True)
class Pass:
    """A pass over the elements. Tensors are numbered in the order of the spec."""

    loop: Callable[..., Loop]
    """Takes the Real, then whether each of the tensors in `guards` is given."""
    reads: Sequence[int] = ()
    writes: Sequence[int] = ()
    reductions: Sequence[tuple[Reducer, int]] = ()
    """Each one's kind, and the slot that its result goes to."""
    guards: Sequence[int] = ()
    needed_slot: int | None = None
    """The host's slot that says whether it runs."""


@dataclass(frozen=True)
class Reduction:
    kind: Reducer
    array: int
    """What later walks read its results by. These numbers follow the tensors'."""
    slot: int | None = None
    """Where the result goes if no axis is left."""
    needed_slot: int | None = None


@dataclass(frozen=True)
class Walk:
    """Goes over the elements `along` some named axes. It reduces one `axis` of them, or stores."""

    loop: Callable[..., Loop]
    along: Sequence[str]
    axis: str | None = None
    reads: Sequence[int] = ()
    writes: Sequence[int] = ()
    reductions: Sequence[Reduction] = ()
    guards: Sequence[int] = ()


@dataclass(frozen=True)
class Walks:
    """With named axes, what takes the place of the passes between two totals."""

    walks: Sequence[Walk]
    needed_slot: int | None = None


@dataclass(frozen=True)
class Total:
    term: Callable[[Entry], Number]
    slot: int
    needed_slot: int | None = None


Step: TypeAlias = Pass | Walks | Total


@dataclass(frozen=True, eq=False)
class Kernel:
    slot_count: int
    widening: Sequence[Sequence[int]]
    """For each dtype combination, the tensors of which any one, if given, makes it float64."""
    steps: Sequence[Step] = ()
    finish: Callable[[Entry], Values] | None = None
    results: Sequence[int] = ()
    """The tensors that get `finish`'s values, which wait in the last slots."""
    axes: Sequence[str] = ()
    along: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The axes of each tensor and array that a walk reads or writes."""


@device
def flag(condition: Condition) -> bool:
    """The condition, settled. The compiler would move a comparison of doubles into the loop."""
    return _float32_bits(float32(condition)) != 0


@device
def power(base: Number, exponent: Number) -> Number:
    """By repeated squaring. The exponent is a whole number from 0 to 2**63."""
    bits, result = uint64(exponent), type(base)(1)
    while bits:
        if bits & uint64(1):
            result *= base
        bits >>= uint64(1)
        base *= base
    return result
