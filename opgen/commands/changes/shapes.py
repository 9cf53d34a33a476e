"""Changes to the shapes that an operator's tensors may have, whatever their axes are called."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from opgen.commands.changes.effects import BREAKING, COMPATIBLE, Found
from opgen.model.graph import PER_ELEMENT
from opgen.model.library import Operator
from opgen.model.shapes import REST, TensorShape, shape_text
from opgen.model.signature import Access, TensorField

_Meanings: TypeAlias = dict[str, TensorShape]
"""For each name of one operator's axes, the part of the other's shapes that it stands for."""


def shape_changes(old_op: Operator, old: TensorField, new_op: Operator, new: TensorField) -> Found:
    shape = new_op.shape_of(new)
    if old.rank != new.rank and new.rank is not None:
        yield BREAKING, f"must have rank {new.rank}"
    elif old.rank != new.rank and shape is None:
        yield COMPATIBLE, "may have any rank"
    if shape is None:
        if old_op.shape_of(old) is not None:
            yield COMPATIBLE, "no longer has a shape of its own"
    elif new.name in _refused(old_op, new_op):
        yield BREAKING, f"must have shape {shape_text(shape)}"
    elif new.name in _refused(new_op, old_op):
        yield COMPATIBLE, f"may now have shape {shape_text(shape)}"


def _refused(calls_of: Operator, by: Operator) -> Iterator[str]:
    """The tensors that `by` refuses in a call of the other, whose axes all differ in size."""
    given = {it.name: _implied(calls_of, it) for it in calls_of.tensors}
    meanings: _Meanings = {}
    for tensor in sorted(by.tensors, key=lambda it: it.access is Access.OUT):
        if tensor.name not in given:
            continue
        if (more := _matched(_implied(by, tensor), given[tensor.name], meanings)) is None:
            yield tensor.name
        else:
            meanings = more


def _matched(shape: TensorShape, given: TensorShape, meanings: _Meanings) -> _Meanings | None:
    """The meanings, with those of the shape's names. None if `given` need not have that shape."""
    meanings, start = dict(meanings), 0
    for item in shape:
        length = max(0, len(given) - len(shape) + 1) if _is_rest(item) else 1
        part, start = given[start : start + length], start + length
        if part != (meanings.setdefault(item, part) if isinstance(item, str) else (item,)):
            return None
        if not _is_rest(item) and any(map(_is_rest, part)):
            return None
    return meanings if start == len(given) else None


def _is_rest(item: str | int) -> bool:
    return str(item).startswith(REST)


def _implied(op: Operator, tensor: TensorField) -> TensorShape:
    """Its shape, or one that says the same as its `rank`, its `like` or its kernel."""
    if (shape := op.shape_of(tensor)) is not None:
        return shape
    if tensor.like:
        return _implied(op, next(it for it in op.tensors if it.name == tensor.like))
    if op.axes(tensor) == PER_ELEMENT:
        return next((it.shape for it in op.tensors if it.shape), (REST,))
    if tensor.rank is not None:
        return tuple(f"{tensor.name} {at}" for at in range(tensor.rank))
    return (REST + tensor.name,)
