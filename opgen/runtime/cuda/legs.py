"""A walk as one launch runs it: with its operands' dtypes, and its axes in three fixed places.

Threads that are neighbours take neighbouring groups along Z. They walk along Z too, unless they
reduce a column: that axis is Y. A place without an axis has size 1.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..stages import Reducer
from .language import Loop
from .operands import Operand

X, Y, Z = range(3)
THREADS = 128
WIDTH = 4
"""The elements in a group."""


class Access(NamedTuple):
    """An array that a leg reads or writes: a tensor, or else one in the workspace."""

    operand: Operand
    places: Sequence[int]
    """Of the array's axes, outermost first."""
    is_temporary: bool = False
    is_strided: bool = False


class Outcome(NamedTuple):
    """A reduction. It leaves a value for each part of its axis."""

    kind: Reducer
    array: int | None
    """None if the call skips it."""
    slot: int | None
    """Where the last value goes as well, if no axis is left."""


class Leg(NamedTuple):
    loop: Callable[[], Loop]
    axes: tuple[str | None, ...]
    """At X, Y and Z."""
    reduced: int | None
    reads: Sequence[Access]
    writes: Sequence[Access]
    outcomes: Sequence[Outcome]

    @property
    def accesses(self) -> list[Access]:
        return [*self.reads, *self.writes]


class Job(NamedTuple):
    """An entry's share of a launch.

    In memory it is followed by a word for each access and then each outcome, leg by leg. That is
    where a temporary array starts, or where a strided tensor's layout is.
    """

    entry: int
    x: int
    y: int
    z: int
    team: int
    """The threads that work side by side along Z."""
    parts: int
    """Into which the axis that they walk is cut, each for a team."""


def places_for(along: Sequence[str], column: str | None) -> tuple[str | None, ...]:
    """The axes at X, Y and Z, for a walk that reduces `column` or else goes along its last axis."""
    if column is None:
        return (None, None, *along)[-3:]
    others = [axis for axis in along if axis != column]
    last = None if along[-1] == column else others.pop()
    return others[0] if others else None, column, last
