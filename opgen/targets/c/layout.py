"""Where the members of the C API's structs lie. The library asserts it when it is compiled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from opgen.model.library import Library
from opgen.targets.c import structs
from opgen.targets.c.structs import CType, Member, Number, Struct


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


def layout_of(type_: CType, abi: Abi) -> Layout:
    if not isinstance(type_, Struct):
        size = type_.size if isinstance(type_, Number) else abi.pointer
        return Layout(size, min(size, abi.widest_alignment))
    offsets, end, alignment = [], 0, 1
    for member in (layout_of(it.type, abi) for it in type_.members):
        offsets.append(end + -end % member.alignment)
        end, alignment = offsets[-1] + member.size, max(alignment, member.alignment)
    return Layout(end + -end % alignment, alignment, tuple(offsets))


def placed(struct: Struct, abi: Abi) -> Iterator[tuple[Member, int]]:
    """Each member with its offset."""
    return zip(struct.members, layout_of(struct, abi).offsets, strict=True)


def flattened(struct: Struct, abi: Abi) -> Iterator[tuple[Member, int]]:
    """The same, with the members of an inner struct in its place."""
    for member, offset in placed(struct, abi):
        if isinstance(member.type, Struct):
            yield from ((inner, offset + at) for inner, at in flattened(member.type, abi))
        else:
            yield member, offset


@dataclass(frozen=True)
class Assertions:
    """What abi.c requires of one struct. Each tuple has a number for each of `ABIS`."""

    name: str
    size: tuple[int, ...]
    offsets: dict[str, tuple[int, ...]]
    widths: dict[str, tuple[int, ...]]


def assertions(library: Library) -> Iterator[Assertions]:
    device, data_type = structs.device(library), structs.data_type(library)
    tensor = structs.tensor(library)
    calls = (structs.arguments(library, op) for op in library.operators)
    for struct in (device, data_type, tensor, *structs.composites(library), *calls):
        yield _assertions(struct, with_widths=False)

    # The runtime declares these by hand, and padding could hide a member of the wrong width.
    members = tuple(replace(it, name=it.name.removeprefix("device_")) for it in device.members)
    for struct in (
        replace(device, name="og_device", members=members),
        replace(data_type, name="og_dlpack_dtype"),
        replace(tensor, name="og_tensor"),
        structs.span("og_span"),
    ):
        yield _assertions(struct, with_widths=True)


def _assertions(struct: Struct, with_widths: bool) -> Assertions:
    def sizes(type_: CType) -> tuple[int, ...]:
        return tuple(layout_of(type_, abi).size for abi in ABIS)

    layouts = [layout_of(struct, abi) for abi in ABIS]
    offsets = zip(*(it.offsets for it in layouts), strict=True)
    return Assertions(
        name=struct.name,
        size=tuple(it.size for it in layouts),
        offsets={it.name: at for it, at in zip(struct.members, offsets, strict=True)},
        widths={it.name: sizes(it.type) for it in struct.members if with_widths},
    )
