"""Types as a frozen tree. `str` of a type is its canonical name, which parses back to it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from opgen.types import registry
from opgen.types.registry import Dtype, Scalar


@dataclass(frozen=True)
class Enum:
    members: tuple[str, ...]

    def __str__(self) -> str:
        return f"enum<{'|'.join(self.members)}>"


@dataclass(frozen=True)
class Tuple:
    item: Type

    def __str__(self) -> str:
        return f"tuple<{self.item}>"


@dataclass(frozen=True)
class Shape:
    @property
    def item(self) -> Scalar:
        return registry.SCALARS["int64"]

    def __str__(self) -> str:
        return "shape"


@dataclass(frozen=True)
class Optional:
    item: Type

    def __str__(self) -> str:
        return f"optional<{self.item}>"


@dataclass(frozen=True)
class Tensor:
    dtype: Dtype | str | None
    """A dtype, the name of a variable of the operator's `dtypes`, or None for any."""

    def __str__(self) -> str:
        return "tensor" if self.dtype is None else f"tensor<{self.dtype}>"


@dataclass(frozen=True)
class List:
    item: Tensor

    def __str__(self) -> str:
        return f"list<{self.item}>"


Type: TypeAlias = Scalar | Enum | Tuple | Shape | Optional | Tensor | List
_COMPOSITES = (Tuple, Shape, Optional, List)


def layers(type_: Type) -> Iterator[Type]:
    """The type, then each type inside it."""
    yield type_
    while isinstance(type_, _COMPOSITES):
        yield (type_ := type_.item)


def innermost(type_: Type) -> Type:
    while isinstance(type_, _COMPOSITES):
        type_ = type_.item
    return type_


def required(type_: Type) -> Type:
    """The type without an outer `optional<>`."""
    return type_.item if isinstance(type_, Optional) else type_


def tag(type_: Type) -> str:
    """An identifier that two types share exactly when they share a C type's layout and role."""
    match type_:
        case Scalar() | Shape():
            return str(type_)
        case Enum():
            return "int32"
        case Tuple(item):
            return f"tuple_{tag(item)}"
        case Optional(item):
            return f"optional_{tag(item)}"
        case Tensor():
            return "tensor"
        case List():
            return "tensor_list"


@lru_cache(maxsize=4096)
def spell(type_: Type, language: str, library: str, enum: str = "Enum", boxed: bool = False) -> str:
    """The type's name in one of `registry.LANGUAGES`. See `registry.Boxed` for `boxed`."""

    def around(spelling: registry.Spelling, item: Type) -> str:
        pattern = spelling.of(language, boxed)
        inner = spell(item, language, library, enum, boxed="{boxed}" in pattern)
        return pattern.format(library=library, item=inner, boxed=inner, tag=tag(item))

    match type_:
        case Scalar():
            return type_.spelling.of(language, boxed)
        case Enum(members):
            quoted = ", ".join(f'"{member}"' for member in members)
            return registry.ENUM.of(language, boxed).format(members=quoted, enum=enum)
        case Tuple(item):
            return around(registry.TUPLE, item)
        case Optional(item):
            return around(registry.OPTIONAL, item)
        case List(item):
            return around(registry.LIST, item)
        case Shape():
            return around(registry.SHAPE, type_.item)
        case Tensor():
            return registry.TENSOR.of(language, boxed).format(library=library)
