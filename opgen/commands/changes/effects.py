"""How much a change asks of callers."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum, auto


class Effect(IntEnum):
    COMPATIBLE = auto()
    RECOMPILE = auto()
    """Callers' source stays right, but what was compiled from it is refused by the library."""
    BREAKING = auto()


COMPATIBLE, RECOMPILE, BREAKING = Effect
Found = Iterator[tuple[Effect, str]]
