"""The sizes of named axes, from tensors' shapes. Sizes are only moved, so they may be symbolic."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

REST = "..."

Shape: TypeAlias = Sequence[str | int]
"""As a spec declares it: names, literal sizes and at most one REST."""
Sizes: TypeAlias = Mapping[str, tuple[int, ...]]
"""What each name stands for: one size, or for REST any number."""


def has_rank(shape: Shape | None, rank: int) -> bool:
    """Whether a tensor with that many axes may have the shape."""
    return shape is None or (rank >= len(shape) - 1 if REST in shape else rank == len(shape))


def sizes_in(tensors: Iterable[tuple[Shape | None, Sequence[int]]]) -> Sizes:
    """From declared and actual shapes. The first to have a name decides; nothing is checked."""
    sizes: dict[str, tuple[int, ...]] = {}
    for declared, actual in tensors:
        if not (declared and has_rank(declared, len(actual))):
            continue
        start, rest = 0, len(actual) - len(declared) + 1
        for item in declared:
            end = start + (rest if item == REST else 1)
            if isinstance(item, str):
                sizes.setdefault(item, tuple(actual[start:end]))
            start = end
    return sizes


def filled(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    """The shape with its names' sizes. A name that `sizes` lacks gives an empty axis."""
    parts = (sizes.get(item, (0,)) if isinstance(item, str) else (item,) for item in shape)
    return tuple(size for part in parts for size in part)
