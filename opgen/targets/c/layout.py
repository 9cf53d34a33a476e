"""Where the members of the C API's structs lie. The library asserts it when it is compiled."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from opgen.model.library import Operator
from opgen.types.registry import Scalar
from opgen.types.tree import Enum, Optional, Tensor, Type


@dataclass(frozen=True)
class Abi:
    pointer: int
    widest_alignment: int


BITS_64 = Abi(8, 8)
ABIS = (BITS_64, Abi(4, 8), Abi(4, 4))
"""In the order of OG_BY_ABI: 64-bit; 32-bit Windows and Arm; 32-bit x86 elsewhere."""


@dataclass(frozen=True)
class Layout:
    size: int
    alignment: int
    offsets: tuple[int, ...] = ()


def layout_of(type_: Type, abi: Abi) -> Layout:
    pointer, int32, int64 = (_number(size, abi) for size in (abi.pointer, 4, 8))
    match type_:
        case Scalar(bits=bits):
            return _number(bits // 8, abi) if bits else pointer
        case Enum():
            return int32
        case Optional(item):
            return _struct([int32, layout_of(item, abi)])
        case Tensor():
            device = _struct([int32, int32])
            return _struct([pointer, device, int32, Layout(4, 2), pointer, pointer, int64])
    return _struct([pointer, int64])


def arguments_layout(op: Operator, abi: Abi) -> Layout:
    """The fingerprint, then the fields."""
    return _struct([_number(8, abi), *(layout_of(field.type, abi) for field in op.fields)])


def _number(size: int, abi: Abi) -> Layout:
    return Layout(size, min(size, abi.widest_alignment))


def _struct(members: Iterable[Layout]) -> Layout:
    offsets, end, alignment = [], 0, 1
    for member in members:
        offsets.append(end + -end % member.alignment)
        end, alignment = offsets[-1] + member.size, max(alignment, member.alignment)
    return Layout(end + -end % alignment, alignment, tuple(offsets))
