"""How Java sees the structs of the C API, and the codecs that fill them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opgen.model.library import Library
from opgen.model.naming import camel_case, pascal_case
from opgen.model.signature import Field
from opgen.targets.c import layout, names, structs
from opgen.targets.common import managed
from opgen.types.registry import SCALARS, Scalar
from opgen.types.tree import Enum, List, Optional, Shape, Tensor, Tuple, Type, required, tag

_INTEGERS = {1: "byte", 2: "short", 4: "int", 8: "long"}
"""By size in bytes. An address is a `long` too."""


@dataclass(frozen=True)
class Setter:
    name: str
    type: str
    offset: str


@dataclass(frozen=True)
class Record:
    """Describes the structs that have the same members, wherever those lie."""

    name: str
    components: list[str]
    setters: list[Setter]
    constants: dict[str, dict[str, int]]
    """For each such struct, the value of each component."""


def records(library: Library) -> Iterator[Record]:
    for name, struct, place in (
        ("Tensor", structs.tensor(library), layout.flattened),
        ("Span", structs.span("span"), layout.placed),
    ):
        members = list(place(struct, layout.BITS_64))
        numbers = _numbers(struct, members)
        setters = [_setter(member) for member, _ in members]
        yield Record(name, list(numbers), setters, {name.upper(): numbers})

    def numbers_of(struct: structs.Struct) -> dict[str, int]:
        return _numbers(struct, layout.placed(struct, layout.BITS_64))

    value = structs.Struct("any", "", ())  # Its own codec sets it.
    generic = structs.optional("optional", value)
    yield Record(
        "Optional",
        list(numbers_of(generic)),
        [_setter(member) for member in generic.members if member.type is not value],
        {
            tag(type_).upper(): numbers_of(structs.composite(library, type_))
            for type_ in names.composites(library)
            if isinstance(type_, Optional)
        },
    )


def _numbers(
    struct: structs.Struct, members: Iterable[tuple[structs.Member, int]]
) -> dict[str, int]:
    whole = layout.layout_of(struct, layout.BITS_64)
    offsets = {camel_case(member.name): offset for member, offset in members}
    return {"bytes": whole.size, "alignment": whole.alignment} | offsets


def _setter(member: structs.Member) -> Setter:
    size = layout.layout_of(member.type, layout.BITS_64).size
    return Setter(f"set{pascal_case(member.name)}", _INTEGERS[size], camel_case(member.name))


def codecs(library: Library) -> dict[str, str]:
    """The expression of each codec by its name, inner ones first."""
    found = {
        it.name.upper(): f"Codec.{it.family.name.lower()}({it.bits or ''})"
        for it in SCALARS.values()
    }
    found["ENUM"] = f"Codec.ordinal({structs.ENUM.size * 8})"
    found |= {"READ": "Codec.tensor(false)", "WRITTEN": "Codec.tensor(true)"}

    def add(field: Field, type_: Type) -> None:
        if isinstance(type_, Optional | Tuple | Shape | List):
            add(field, type_.item)
            if isinstance(type_, Optional):
                method = f"optional(Structs.{tag(type_).upper()})"
            else:
                method = "perEntry()" if _is_per_entry(field, type_) else "sequence()"
            found[codec(field, type_)] = f"{codec(field, type_.item)}.{method}"

    for op in library.operators:
        for field in op.fields:
            add(field, field.type)
    return found


def codec(field: Field, type_: Type) -> str:
    """The name of the runtime object that writes a value of this type into C's memory."""
    match type_:
        case Optional(item):
            return f"OPTIONAL_{codec(field, item)}"
        case Tuple() | Shape() | List():
            kind = "PER_ENTRY" if _is_per_entry(field, type_) else "SEQUENCE_OF"
            return f"{kind}_{codec(field, type_.item)}"
        case Tensor():
            return "WRITTEN" if managed.is_written(field) else "READ"
        case Enum():
            return "ENUM"
        case Scalar(name):
            return name.upper()


def _is_per_entry(field: Field, type_: Type) -> bool:
    return isinstance(type_, Tuple) and field.per_entry and type_ == required(field.type)
