"""A call run step by step, so that a reduction or total can span several calls or processes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Reducer: TypeAlias = Literal["sum", "amax"]
Results: TypeAlias = NDArray[np.float64]
"""A row for each entry, and a column for each of the step's reducers."""


class Partial(NamedTuple):
    """What a step computes from this call's tensors alone."""

    is_total: bool
    reducers: tuple[Reducer, ...]
    """Those of a pass's reductions, if it has any. A total has one, "sum"."""


class Stages(Protocol):
    """Run every step in order, then finish. The plan is not to be changed or run meanwhile."""

    @property
    def steps(self) -> Sequence[Partial]:
        """In the order of the C kernel's `steps`, whether or not this plan needs them."""

    def run_step(self, index: int) -> Results | None:
        """A pass's reductions, or a total's terms. None if this plan does not need the step.

        An entry that skips a pass has each reducer's identity. Only a step that has reducers
        waits for a GPU: any other gives no columns.
        """

    def put(self, index: int, values: Results | float) -> None:
        """Replace what later steps will read: a pass's results, or a total's one value."""

    def finish(self) -> None:
        """Store the per-entry and per-call outputs."""
