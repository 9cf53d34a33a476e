"""The GPU kernels of a step along named axes, for one way of calling it."""

from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import NamedTuple

from . import device
from .aliases import EntryFinder, Main, Real
from .interfaces import Program
from .language import Kernel, Loop, Walk, Walks
from .legs import THREADS, Access, Leg, Outcome, X, Y, Z, places_for
from .operands import Operand
from .walking import walking


class Usage(NamedTuple):
    """All that is compiled into the kernels, beside the step itself."""

    real: Real
    reads: Sequence[Operand]
    writes: Sequence[Operand]
    """Each tensor, as it would be read and as it would be written."""
    strided: Set[int]
    absent: Set[int]
    skipped: Set[int]
    """The reductions that no entry needs, by their arrays."""


class WalkPrograms:
    def __init__(
        self,
        kernel: Kernel,
        step: Walks,
        usage: Usage,
        entry_at: EntryFinder,
        program: Callable[[str, Callable[[], Main], int], Program],
        name: str,
    ) -> None:
        """`program` gives the same one for the same name. `name` tells the step and its usage."""
        self.axes, self.itemsize = kernel.axes, usage.real(0).itemsize
        self._kernel, self._usage, self._entry_at = kernel, usage, entry_at
        self._program, self._name = program, name
        legs = {number: self._leg(walk) for number, walk in enumerate(step.walks, 1)}
        self.legs = {number: leg for number, leg in legs.items() if _has_effect(leg)}

    def walking(self, numbers: Sequence[int]) -> Program:
        name = "_".join(map(str, ["walk", *numbers, "of", self._name]))
        return self._compiled(name, [self.legs[it] for it in numbers])

    def folding(self, leg: Leg) -> Program:
        """That of a `folding_leg`. It touches no tensor, so many legs share it."""
        kinds = (f"{it.kind}{'' if it.slot is None else it.slot}" for it in leg.outcomes)
        direction = "rows" if leg.reduced == Z else "columns"
        return self._compiled("_".join(["fold", direction, *kinds, self._dtype]), [leg])

    def folding_leg(self, number: int) -> Leg:
        """Reduces the values that the leg has left for the parts of its axis."""
        leg = self.legs[number]
        outcomes = [it for it in leg.outcomes if it.array is not None]
        reads = [self._temporary(it.array, (X, Y, Z)) for it in outcomes if it.array is not None]
        return leg._replace(loop=_copying, reads=reads, outcomes=outcomes)

    @property
    def _dtype(self) -> str:
        return f"float{8 * self.itemsize}"

    def _compiled(self, name: str, legs: list[Leg]) -> Program:
        make = partial(walking, legs, self._usage.real, self._entry_at, self._kernel.slot_count)
        return self._program(name, make, THREADS)

    def _temporary(self, array: int, places: Sequence[int]) -> Access:
        if array in self._usage.skipped:
            return Access(Operand(array, None), places)
        return Access(Operand(array, self._dtype), places, is_temporary=True)

    def _leg(self, walk: Walk) -> Leg:
        usage = self._usage
        reduced = None if walk.axis is None else Z if walk.axis == self.axes[-1] else Y
        axes = places_for(walk.along, walk.axis if reduced == Y else None)

        def access(array: int, tensors: Sequence[Operand]) -> Access:
            places = [axes.index(axis) for axis in self._kernel.along[array]]
            if array >= len(tensors):
                return self._temporary(array, places)
            return Access(tensors[array], places, is_strided=array in usage.strided)

        return Leg(
            partial(walk.loop, usage.real, *(it not in usage.absent for it in walk.guards)),
            axes,
            reduced,
            [access(it, usage.reads) for it in walk.reads],
            [access(it, usage.writes) for it in walk.writes],
            [
                Outcome(it.kind, None if it.array in usage.skipped else it.array, it.slot)
                for it in walk.reductions
            ],
        )


def _has_effect(leg: Leg) -> bool:
    reduces = any(it.array is not None for it in leg.outcomes)
    return reduces or any(it.operand.dtype for it in leg.writes)


def _copying() -> Loop:
    return device(lambda entry: ()), device(lambda uniform, values: values)
