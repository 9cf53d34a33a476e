"""Completes reductions and totals with what other processes have found.

Each process gathers everyone's numbers and combines them itself, in the order of the ranks. An
all-reduce would leave the order to the backend, and need not give every process the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..stages import Reducer, Results
from ..tables import LANES

Gather: TypeAlias = Callable[[Results], Results]
"""One collective: from this process's array to all processes', along a new first axis."""

IDENTITY: dict[Reducer, float] = {"sum": 0.0, "amax": -np.inf}
_COMBINE: dict[Reducer, np.ufunc] = {"sum": np.add, "amax": np.maximum}


class Split(NamedTuple):
    """Processes that each hold a shard of the same weights."""

    gather: Gather
    positions: NDArray[np.intp]


class Peers(NamedTuple):
    """Where the rest of the model is."""

    splits: Sequence[Split]
    """In the same order on every process. A weight may be in several."""
    sizes: Sequence[int]
    """Of this process's part of each weight."""
    others: Gather | None = None
    """Reaches the processes that have other weights."""


def fold(terms: Results) -> float:
    """The sum in a kernel's own order, so that several calls give the bits of one."""
    rows = np.concatenate([terms, np.zeros(-len(terms) % LANES)]).reshape(-1, LANES)
    with np.errstate(all="ignore"):
        lanes = reduce(np.add, rows, np.zeros(LANES))
        while len(lanes) > 1:
            lanes = np.add(*np.split(lanes, 2))
    return float(lanes[0])


class Exchange:
    """One step's collectives. A process that cannot step still takes part, and tells the others."""

    def __init__(
        self, name: str, peers: Peers | None, is_active: Sequence[bool], error: Exception | None
    ) -> None:
        self.error, self.weight_count = error, len(is_active)
        self._name, self._peers = name, peers or Peers((), [0] * len(is_active))
        self._is_active = np.array(is_active, bool)
        self._agreeing: set[int] = set()
        """The splits whose processes are known to have gradients for the same weights."""

    def whole_sizes(self) -> NDArray[np.int64]:
        sizes = np.array(self._peers.sizes, np.float64).reshape(-1, 1)
        return self.reduced(sizes, ("sum",))[:, 0].astype(np.int64)

    def reduced(self, table: Results, reducers: Sequence[Reducer]) -> Results:
        """`table` has a row for every weight: its reductions here, and in the result everywhere."""
        lacks_gradient = ~self._is_active & (np.array(self._peers.sizes) > 0)
        table = np.column_stack([table, self._is_active, lacks_gradient])
        for number, (gather, positions) in enumerate(self._peers.splits):
            shards = self._gathered(gather, table[positions])
            for column, reducer in enumerate((*reducers, "amax", "amax")):
                with np.errstate(all="ignore"):
                    table[positions, column] = reduce(_COMBINE[reducer], shards[:, :, column])
            if (shards[:, :, -2] == shards[0, :, -2]).all():
                self._agreeing.add(number)
        if len(broken := np.flatnonzero(table[:, -2:].all(axis=1))):
            self.error = self.error or ValueError(
                f"{self._name}: weight {broken[0]} has a gradient on some processes only, "
                "but with these options the step needs all of its shards"
            )
        return table[:, :-2]

    def total(self, terms: Results) -> float:
        """`terms` has a row for every weight. All that have a shard of it have the same term."""
        table = np.column_stack([terms, self._is_active])
        for number, (gather, positions) in enumerate(self._peers.splits):
            if number not in self._agreeing:  # An empty shard may have no gradient, and so no term.
                shards = self._gathered(gather, table[positions])
                table[positions] = shards[shards[:, :, 1].argmax(axis=0), np.arange(len(positions))]
        total = fold(table[table[:, 1] > 0, 0])
        if others := self._peers.others:
            return fold(self._gathered(others, np.array([total]))[:, 0])
        return total

    def _gathered(self, gather: Gather, array: Results) -> Results:
        rows = gather(np.append(array, self.error is not None))
        if rows[:, -1].any() and not self.error:
            message = "the step is refused on another process, whose error says why"
            self.error = RuntimeError(f"{self._name}: {message}")
        return rows[:, :-1].reshape(len(rows), *array.shape)
