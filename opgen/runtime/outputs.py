"""Allocates the `out` tensors that a caller did not pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .for_numpy import numpy_dtype
from .frameworks import framework_of
from .tables import DTYPES
from .tensors import TensorField, Tensors


def allocate(
    column: int,
    field: TensorField,
    given: Mapping[int, Tensors],
    combinations: Sequence[tuple[str | None, ...]],
) -> Any:
    """A value for the field in `column`, on the inputs' device and from their library."""
    assert field.model is not None
    models = given[field.model].objects
    choices = _dtype_choices(column, field.model, given, combinations)
    if field.is_list:
        pairs = zip(models, choices, strict=False)
        return [_like(model, field, dtypes[0]) for model, dtypes in pairs]

    dtype = _shared_dtype(list(dict.fromkeys(choices)))
    shapes: dict[str, tuple[int, ...]] = {"entry": (len(models),), "call": ()}
    shape = shapes.get(field.extent)
    if shape is None and models:
        return _like(models[0], field, dtype)
    others = (tensor for tensors in given.values() for tensor in tensors.objects)
    if (model := models[0] if models else next(others, None)) is None:
        return np.empty(shape or (), numpy_dtype(dtype))
    return framework_of(model).empty(model, shape, dtype)


def _like(model: Any, field: TensorField, dtype: str) -> Any:
    """A kernel's output follows its model's layout, but hand-written code expects C order."""
    framework = framework_of(model)
    shape = framework.describe(model).shape if field.extent == "any" else None
    return framework.empty(model, shape, dtype)


def _shared_dtype(choices: Sequence[tuple[str, ...]]) -> str:
    """The dtype of one tensor that serves all entries: the widest first choice that suits all.

    If none suits them all, the checks in C will say why.
    """
    suitable = [d for d in DTYPES if all(d in dtypes for dtypes in choices)] or [choices[0][0]]
    first = {dtypes[0] for dtypes in choices}
    return max(suitable, key=lambda dtype: (dtype in first, DTYPES[dtype][1]))


def _dtype_choices(
    column: int,
    model: int,
    given: Mapping[int, Tensors],
    combinations: Sequence[tuple[str | None, ...]],
) -> list[tuple[str, ...]]:
    """For each entry, the dtypes that the column may have, the spec's first choice first."""
    count = max(1, len(given[model].objects))
    columns = {}
    for index, tensors in given.items():
        dtypes: list[str | None] = [*tensors.dtypes()]
        columns[index] = (dtypes + [None] * count if tensors.field.is_list else dtypes * count)[
            :count
        ]
    entries = list(zip(*columns.values(), strict=True))

    def choices(entry: tuple[str | None, ...]) -> tuple[str, ...]:
        known = dict(zip(columns, entry, strict=True))
        rows = [
            row
            for row in combinations
            if all(dtype is None or row[index] in (None, dtype) for index, dtype in known.items())
        ]
        return tuple(row[column] or known[model] or "float32" for row in rows or combinations)

    answers = {entry: choices(entry) for entry in set(entries)}
    return [answers[entry] for entry in entries]
