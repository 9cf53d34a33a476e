"""Runs a plan on its GPU. The planner in C has checked the call and filled the host's slots."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calls import Operator
from ..native import ffi
from ..refusals import Refusal
from ..tables import CHUNK
from ..tensors import Tensors
from ..views import LEGACY_STREAM
from . import Gpu
from .language import Pass, Total
from .programs import Program, programs_of
from .table import COMBINATION, SIZE, device_rows

gpu_numbered = cache(Gpu)


class _Launch(NamedTuple):
    kernel: Any
    blocks: int
    threads: int
    arguments: tuple[int, ...]


class Launcher:
    """Keeps one call's tables on the GPU, and uploads only those that have changed."""

    def __init__(self, op: Operator, absent: frozenset[int]) -> None:
        self._name = op.name
        self._programs = programs_of(op, absent)
        self._source: object = None
        """The GPU, the planner's table and the needed steps that all below was made for."""
        self._workspace: Any = None
        self._launches: list[_Launch] = []
        self._slots_address = 0
        self._slots: bytes | None = None

    def run(self, plan: Any, arguments: Iterable[Tensors]) -> None:
        if plan.device.id < 0:  # No tensor has an address, so all are empty.
            return
        gpu = gpu_numbered(plan.device.id)
        table = ffi.buffer(plan.table, 8 * plan.rows * plan.columns)[:]
        slots = ffi.buffer(plan.slots, 8 * plan.rows * plan.slot_count)[:]
        values = np.frombuffer(slots).reshape(plan.rows, plan.slot_count)
        steps = {
            index: step
            for index, step in enumerate(self._programs.steps)
            if step.needed_slot is None or values[:, step.needed_slot].any()
        }
        source = gpu, plan.entries, table, list(steps)
        try:
            with gpu.entered(streams_of(arguments, gpu.ordinal)):
                # Forgotten meanwhile, so that an exception cannot leave a stale memory of them.
                known, self._source = self._source, None
                tables = None if source == known else self._prepare(gpu, plan, table, steps)
                with gpu.using(self._workspace):
                    if tables is not None:
                        gpu.upload(self._workspace.address, tables + slots)
                    elif slots != self._slots:
                        gpu.upload(self._slots_address, slots)
                    self._source, self._slots = source, slots
                    for launch in self._launches:
                        gpu.launch(*launch)
        except Refusal as refusal:
            raise refusal.about(f"{self._name}:") from None

    def _prepare(self, gpu: Any, plan: Any, table: bytes, steps: dict[int, Pass | Total]) -> bytes:
        """Lay out a workspace as rows, jobs, slots and partials, and return the first two.

        Every kernel is loaded here, so that none fails to compile after another has stored.
        """
        programs = self._programs
        rows = np.frombuffer(table, np.int64).reshape(plan.rows, plan.columns)
        lengths = -(-rows[:, SIZE] // CHUNK)
        chunks = int(lengths.sum())
        groups = list(_jobs(lengths, np.take(programs.variant_of, rows[:, COMBINATION])))
        parts = [device_rows(rows, programs.combinations), *(jobs for _, _, jobs in groups)]
        tables = b"".join(part.tobytes() for part in parts)

        passes = [step for step in steps.values() if isinstance(step, Pass)]
        reductions = max((len(step.reductions) for step in passes), default=0)
        slot_bytes = 8 * plan.rows * plan.slot_count
        self._workspace = gpu.workspace(len(tables) + slot_bytes + 8 * reductions * chunks)
        start = self._workspace.address
        self._slots_address = slots = start + len(tables)
        partials = slots + slot_bytes
        self._launches = []

        def add(program: Program, blocks: int, *arguments: int) -> None:
            if blocks:
                arguments = (start, slots, *arguments)
                launch = _Launch(gpu.load(program), blocks, program.threads, arguments)
                self._launches.append(launch)

        for index, step in steps.items():
            if not isinstance(step, Pass):
                add(programs.folds[index], 1, plan.entries)
                continue
            address = start + parts[0].nbytes
            for variant, blocks, jobs in groups:
                add(programs.sweeps[index][variant], blocks, partials, chunks, address, len(jobs))
                address += jobs.nbytes
            if step.reductions:
                add(programs.folds[index], plan.entries, partials, chunks)
        if programs.results:
            add(programs.results, 1, plan.entries)
        return tables


def _jobs(
    lengths: NDArray[np.int64], variants: NDArray[np.int64]
) -> Iterator[tuple[int, int, NDArray[np.int64]]]:
    """Each variant in use, its number of blocks, and its entries' first blocks and indices."""
    for variant in np.unique(variants[lengths > 0]):
        indices = np.flatnonzero((variants == variant) & (lengths > 0))
        ends = np.cumsum(lengths[indices])
        yield int(variant), int(ends[-1]), np.stack([ends - lengths[indices], indices], axis=1)


def streams_of(arguments: Iterable[Tensors], device: int) -> list[int]:
    """The streams on which the tensors are in use. The first, a current one if any, is ours."""
    arguments = list(arguments)
    frameworks = {framework: None for tensors in arguments for framework in tensors.by_framework}
    streams = [framework.current_stream(device) for framework in frameworks]
    streams += [view.stream for tensors in arguments for view in tensors.views]
    known = [stream or LEGACY_STREAM for stream in streams if stream is not None]
    return list(dict.fromkeys(known)) or [LEGACY_STREAM]
