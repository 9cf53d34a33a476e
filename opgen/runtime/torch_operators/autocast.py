"""Under autocast, an operator's inputs arrive in mixed dtypes. This finds ones that it takes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import torch

from ..operators import Operator

_CASTABLE = (torch.float16, torch.bfloat16, torch.float32)

Dtypes = tuple[torch.dtype | None, ...]
"""One for each of an operator's tensors, and None for an absent one."""


@lru_cache(maxsize=256)
def dtypes_under_autocast(op: Operator, given: Dtypes, preferred: torch.dtype) -> Dtypes:
    """The given ones, or else the narrowest that lose nothing, or else autocast's own.

    As in torch, only what is read is cast, and float64 is left alone.
    """
    rows = [
        tuple(
            getattr(torch, name) if name and it else it for name, it in zip(row, given, strict=True)
        )
        for row in op.combinations
    ]
    for targets in ((torch.float32,), (torch.float32, preferred)):
        if suitable := [row for row in rows if _can_cast(op, given, row, targets)]:
            return min(
                suitable, key=lambda row: (row != given, sum(it.itemsize for it in row if it))
            )
    return given


def _can_cast(op: Operator, given: Dtypes, row: Dtypes, targets: Sequence[torch.dtype]) -> bool:
    return all(
        old is new or (field.access == "in" and old in _CASTABLE and new in targets)
        for field, old, new in zip(op.tensors, given, row, strict=True)
    )
