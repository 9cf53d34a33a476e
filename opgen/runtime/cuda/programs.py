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
from .formats import CODES
from .interfaces import Program
from .language import Kernel, Pass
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

        self.sweeps: dict[int, list[Program]] = {}
        """For each pass, a program for each variant."""
        self.folds: dict[int, Program] = {}
        """What ends a pass that has reductions, or makes a total."""
        for index, step in enumerate(kernel.steps):
            if not isinstance(step, Pass):
                make = partial(between.total, step, entry_at)
                self.folds[index] = program(f"total_{index + 1}", make, FOLD_THREADS)
                continue
            self.sweeps[index] = [
                program(
                    "_".join([f"pass_{index + 1}", *filter(None, dtypes), *without]),
                    partial(sweep.sweep, step, dtypes, reals[dtypes], entry_at),
                    LANES // sweep.group_width(step, dtypes),
                )
                for dtypes in variants
            ]
            if step.reductions:
                make = partial(between.gather, step, entry_at)
                self.folds[index] = program(f"gather_{index + 1}", make, FOLD_THREADS)

        columns = [tuple(dict.fromkeys(column)) for column in zip(*combinations, strict=True)]
        per_call = [field.extent == "call" for field in op.tensors]
        make = partial(between.results, kernel, columns, per_call, entry_at)
        self.results = program("results", make, FOLD_THREADS) if kernel.results else None


programs_of = cache(Programs)
