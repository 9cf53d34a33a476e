"""The GPU kernels that an operator needs, each named and made only when it is not cached."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy import float32, float64

from ..operators import Operator
from ..tables import LANES
from . import between, sweep
from .aliases import Main
from .folding import FOLD_THREADS
from .formats import CODES, itemsize
from .interfaces import Program
from .language import Kernel, Pass
from .operands import Operand
from .table import STORAGE_SLOTS, entry_finder


class Programs:
    """All programs of one operator, for the calls that lack the tensors numbered `absent`."""

    def __init__(self, op: Operator, absent: frozenset[int] = frozenset()) -> None:
        module = import_module(f"..._kernels.{op.name}_kernel", __package__)
        kernel: Kernel = module.KERNEL
        source = Path(str(module.__file__))
        sources = source, source.with_name("functions.py")
        entry_at = entry_finder(len(op.tensors), kernel.slot_count + STORAGE_SLOTS)

        def program(name: str, make: Callable[[], Main], threads: int) -> Program:
            return Program(f"{op.name}_{name}", sources, threads, make)

        self.steps = kernel.steps
        combinations = [tuple(map(str, row)) for row in op.combinations]
        self.dtype_codes = np.array([[CODES[dtype] for dtype in row] for row in combinations])
        """A row for each combination."""
        # Combinations that differ only in per-entry or per-call tensors share a launch.
        per_element = [f.extent == "element" and i not in absent for i, f in enumerate(op.tensors)]
        elements = [
            tuple(dtype if counts else None for dtype, counts in zip(row, per_element, strict=True))
            for row in combinations
        ]
        reals = {
            dtypes: float32 if absent.issuperset(widening) else float64
            for dtypes, widening in zip(elements, kernel.widening, strict=True)
        }
        variants = list(reals)
        self.variant_of = [variants.index(dtypes) for dtypes in elements]

        without = [f"no{tensor}" for tensor in sorted(absent)]

        @cache
        def sweep_of(index: int, variant: int, operands: tuple[Operand, ...]) -> Program:
            step, dtypes = kernel.steps[index], variants[variant]
            assert isinstance(step, Pass)
            scaled = [f"scaled{it.tensor}" for it in operands if it.is_scaled]
            random = [f"random{it.tensor}" for it in operands if it.is_stochastic]
            name = "_".join(
                [f"pass_{index + 1}", *filter(None, dtypes), *without, *scaled, *random]
            )
            make = partial(
                sweep.sweep, step, operands, absent, reals[dtypes], entry_at, kernel.slot_count
            )
            return program(name, make, LANES // sweep.group_width(operands))

        self._sweep_of, self._variants = sweep_of, list(reals.items())
        self.folds: dict[int, Program] = {}
        """What ends a pass that has reductions, or makes a total."""
        for index, step in enumerate(kernel.steps):
            if not isinstance(step, Pass):
                make = partial(between.total, step, entry_at)
                self.folds[index] = program(f"total_{index + 1}", make, FOLD_THREADS)
            elif step.reductions:
                make = partial(between.gather, step, entry_at)
                self.folds[index] = program(f"gather_{index + 1}", make, FOLD_THREADS)

        columns = [tuple(dict.fromkeys(column)) for column in zip(*combinations, strict=True)]
        per_call = [field.extent == "call" for field in op.tensors]
        make = partial(between.results, kernel, columns, per_call, entry_at)
        self.results = program("results", make, FOLD_THREADS) if kernel.results else None

    def sweep(self, index: int, variant: int, storage: tuple[int, int] = (0, 0)) -> Program:
        """A pass's program. `storage` is the plan's, and counts only where it has an effect."""
        step, (dtypes, real) = self.steps[index], self._variants[variant]
        assert isinstance(step, Pass)
        stochastic, scaled = (
            {i for i, dtype in enumerate(dtypes) if dtype and fields >> i & 1} for fields in storage
        )
        # Blocks round stochastically in any case.
        stochastic = {i for i in stochastic if 1 < itemsize(str(dtypes[i])) < real(0).itemsize}
        reads = [Operand(i, dtypes[i], is_scaled=i in scaled) for i in step.reads]
        writes = [Operand(i, dtypes[i], is_stochastic=i in stochastic) for i in step.writes]
        return self._sweep_of(index, variant, (*reads, *writes))


programs_of = cache(Programs)
