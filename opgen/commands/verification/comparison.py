"""Finds where a back end's results are not the evaluation's."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from opgen.commands.verification.cases import ROUNDING, Arguments
from opgen.kernel.evaluate import Array, evaluate
from opgen.model.library import Operator
from opgen.model.signature import TensorField


@dataclass(frozen=True)
class Difference:
    tensor: TensorField
    entry: int
    position: int
    """In the flattened tensor."""
    found: float
    expected: float


def evaluated(op: Operator, arguments: Arguments) -> Arguments:
    """A copy of the arguments, as the NumPy evaluation of the kernel leaves them."""
    result = deepcopy(arguments)
    evaluate(op, result, result.get(ROUNDING))
    return result


def differing_bits(a: Array, b: Array) -> Array:
    """Where they differ, with all NaNs counted as the same."""
    bits = f"u{a.itemsize}"
    with np.errstate(invalid="ignore"):
        return np.asarray((a.view(bits) != b.view(bits)) & ~((a != a) & (b != b)))


def difference(op: Operator, found: Arguments, expected: Arguments) -> Difference | None:
    """The first place where the bits differ."""
    for tensor in op.tensors:
        values = found[tensor.name], expected[tensor.name]
        entries = (
            [] if values[0] is None else zip(*values, strict=True) if tensor.is_list else [values]
        )
        for entry, arrays in enumerate(entries):
            actual, wanted = (array.reshape(-1) for array in arrays)
            if (wrong := differing_bits(actual, wanted)).any():
                at = int(wrong.argmax())
                return Difference(tensor, entry, at, float(actual[at]), float(wanted[at]))
    return None
