"""Python values to C values, exactly or not at all. Bounds and lengths are checked in C."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from .native import ffi
from .refusals import Refusal, wrong_type

_EVERY_ENTRY = -1
_FLOAT_OVERFLOW = 2.0**128 - 2.0**103  # From here on, a double rounds to an infinite float.


class Converter:
    depth = 0
    """How many sequences deep its values are."""

    def convert(self, value: object, keep: list[object]) -> Any:
        """What cffi assigns to the C value. Memory that it points to is added to `keep`."""
        raise NotImplementedError

    def restore(self, value: Any, entries: int) -> Any:
        """The C value as a hand-written CUDA launcher is given it."""
        raise NotImplementedError

    def accepts_as_is(self, values: list[Any]) -> bool:
        """Whether `convert` would change none of them. Saves a call per member of a long tuple."""
        return False


def _plain(value: object) -> object:
    """A NumPy scalar or a tensor without axes as the Python value that it holds."""
    is_scalar = getattr(value, "ndim", None) == 0 and hasattr(value, "item")
    return getattr(value, "item")() if is_scalar else value  # noqa: B009


def _shown(value: object) -> object:
    return "an integer" if isinstance(value, int) and value.bit_length() > 128 else value


def _out_of_range(value: object, name: str) -> Refusal:
    return Refusal(ValueError, f"is {_shown(value)}, out of range for {name}")


class Bool(Converter):
    def restore(self, value: Any, entries: int) -> bool:
        return bool(value)

    def convert(self, value: object, keep: list[object]) -> int:
        if not isinstance(plain := _plain(value), int):
            raise wrong_type(value, "True or False")
        if plain not in (0, 1):
            raise Refusal(ValueError, f"is {_shown(plain)}, but must be True or False")
        return int(plain)

    def accepts_as_is(self, values: list[Any]) -> bool:
        return set(map(type, values)) == {bool}


@dataclass(frozen=True)
class Integer(Converter):
    name: str
    lowest: int
    highest: int

    def restore(self, value: Any, entries: int) -> Any:
        return np.dtype(self.name).type(value)

    def convert(self, value: object, keep: list[object]) -> int:
        plain = value if type(value) is int else _plain(value)
        if not isinstance(plain, int) or isinstance(plain, bool):
            raise wrong_type(value, "an integer")
        if not self.lowest <= plain <= self.highest:
            raise _out_of_range(plain, self.name)
        return plain

    def accepts_as_is(self, values: list[Any]) -> bool:
        if set(map(type, values)) != {int}:
            return False
        return bool(self.lowest <= min(values) and max(values) <= self.highest)


@dataclass(frozen=True)
class Real(Converter):
    name: str
    bits: int

    def restore(self, value: Any, entries: int) -> Any:
        return np.dtype(f"float{self.bits}").type(value)

    def convert(self, value: object, keep: list[object]) -> float:
        plain = value if type(value) is float else _plain(value)
        if not isinstance(plain, float | numbers.Real) or isinstance(plain, bool):
            raise wrong_type(value, "a number")
        try:
            number = float(plain)
        except OverflowError:
            raise _out_of_range(plain, self.name) from None
        if self.bits == 32 and _FLOAT_OVERFLOW <= abs(number) < math.inf:
            raise _out_of_range(number, self.name)
        return number

    def accepts_as_is(self, values: list[Any]) -> bool:
        types = set(map(type, values))
        if not types or types - {float, int}:
            return False
        return (self.bits == 64 and int not in types) or bool(
            max(map(abs, values)) < _FLOAT_OVERFLOW
        )


class String(Converter):
    def restore(self, value: Any, entries: int) -> Any:
        return ffi.string(value).decode()

    def convert(self, value: object, keep: list[object]) -> Any:
        if not isinstance(value, str):
            raise wrong_type(value, "a string")
        if "\0" in value:
            raise Refusal(ValueError, "holds a NUL character, which would end it in C")
        try:
            keep.append(ffi.new("char[]", value.encode()))
        except UnicodeEncodeError:
            raise Refusal(ValueError, "holds a lone surrogate, which UTF-8 lacks") from None
        return keep[-1]


@dataclass(frozen=True)
class Enum(Converter):
    members: tuple[str, ...]

    def restore(self, value: Any, entries: int) -> Any:
        return self.members[value]

    def convert(self, value: object, keep: list[object]) -> int:
        if isinstance(value, str) and value in self.members:
            return self.members.index(value)
        choices = f"one of {', '.join(map(repr, self.members))}"
        if not isinstance(value, str):
            raise wrong_type(value, choices)
        raise Refusal(ValueError, f"is {reprlib.repr(value)}, but must be {choices}")


class Optional(Converter):
    def __init__(self, item: Converter) -> None:
        self._item = item
        self.depth = item.depth

    def restore(self, value: Any, entries: int) -> Any:
        return self._item.restore(value.value, entries) if value.present else None

    def convert(self, value: object, keep: list[object]) -> list[Any]:
        return [0] if value is None else [1, self._item.convert(value, keep)]


def is_sequence(value: object) -> bool:
    """Whether it has members in an order of the caller's choosing."""
    if isinstance(value, float | int | str | bytes | Mapping | Set):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


class Tuple(Converter):
    def __init__(self, array_type: str, item: Converter) -> None:
        self._array_type = ffi.typeof(array_type)
        self._item = item
        self.depth = item.depth + 1

    def restore(self, value: Any, entries: int) -> Any:
        indices = [0] * entries if value.size == _EVERY_ENTRY else range(value.size)
        return tuple(self._item.restore(value.data[index], entries) for index in indices)

    def convert(self, value: Any, keep: list[object]) -> list[Any]:
        if not is_sequence(value):
            raise wrong_type(value, "a sequence")
        members = value.tolist() if hasattr(value, "tolist") else list(value)
        if not self._item.accepts_as_is(members):
            for index, member in enumerate(members):
                try:
                    members[index] = self._item.convert(member, keep)
                except Refusal as refusal:
                    raise refusal.at(index) from None
        keep.append(ffi.new(self._array_type, members))
        return [keep[-1], len(members)]


class PerEntry(Tuple):
    """A tuple with one value per entry, for which one value may stand."""

    def convert(self, value: Any, keep: list[object]) -> list[Any]:
        if self._item.depth and is_sequence(value):
            value = list(value)  # It is read twice.
        if _is_deeper_than(value, self._item.depth):
            return super().convert(value, keep)
        keep.append(ffi.new(self._array_type, [self._item.convert(value, keep)]))
        return [keep[-1], _EVERY_ENTRY]


def _is_deeper_than(value: Any, depth: int) -> bool:
    return is_sequence(value) and (not depth or any(_is_deeper_than(v, depth - 1) for v in value))
