"""A tensor's `shape`: names of axes, literal sizes, and at most one `...` for any axes."""

from __future__ import annotations

from typing import TypeAlias

REST = "..."
"""It counts as one axis, whose size is the product of the sizes that it stands for."""

TensorShape: TypeAlias = tuple[str | int, ...]
Along: TypeAlias = frozenset[str]
"""The named axes along which something varies."""


def names_in(shape: TensorShape | None) -> tuple[str, ...]:
    return tuple(item for item in shape or () if isinstance(item, str))


def shape_text(shape: TensorShape) -> str:
    return f"[{', '.join(map(str, shape))}]"
