"""Runs a plan on its GPU. The planner in C has checked the call and filled the host's slots."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calls import Operator
from ..native import Plan
from ..refusals import Refusal
from ..tables import CHUNK
from ..tensors import Tensors
from ..views import LEGACY_STREAM
from . import gpu_numbered
from .interfaces import Gpu, Launch, Program, Workspace
from .language import Pass, Total
from .programs import programs_of
from .table import device_rows


class _Layout(NamedTuple):
    """A workspace of rows, jobs, slots and partials, and the launches that work in it."""

    workspace: Workspace
    tables: bytes
    """The rows and the jobs."""
    launches: list[tuple[Launch, int, tuple[int, ...]]]
    """Each with its number of blocks and its arguments."""


class Launcher:
    """Keeps one plan's tables on the GPU, and uploads only those that have changed."""

    def __init__(self, op: Operator, absent: frozenset[int]) -> None:
        self._name = op.name
        self._programs = programs_of(op, absent)
        self._layout: _Layout | None = None
        self._source: object = None
        """The GPU, the plan's version and the needed steps that the layout was made for."""
        self._slots = b""

    def run(self, plan: Plan, arguments: Iterable[Tensors]) -> None:
        _, ordinal = plan.device
        if ordinal < 0:  # No tensor has an address, so all are empty.
            return
        gpu, slots = gpu_numbered(ordinal), plan.slots()
        values = np.frombuffer(slots).reshape(max(plan.entries, 1), -1)
        steps = {
            index: step
            for index, step in enumerate(self._programs.steps)
            if step.needed_slot is None or values[:, step.needed_slot].any()
        }
        source = gpu, plan.version, list(steps)
        try:
            with gpu.entered(streams_of(arguments, ordinal)):
                # Forgotten meanwhile, so that an exception cannot leave a stale one behind.
                kept, self._layout = self._layout if source == self._source else None, None
                layout = kept or self._lay_out(gpu, plan, steps, len(slots))
                with layout.workspace.in_use():
                    if not kept:
                        gpu.upload(layout.workspace.address, layout.tables + slots)
                    elif slots != self._slots:
                        gpu.upload(layout.workspace.address + len(layout.tables), slots)
                    self._layout, self._source, self._slots = layout, source, slots
                    for launch, blocks, launch_arguments in layout.launches:
                        launch(blocks, launch_arguments)
        except Refusal as refusal:
            raise refusal.about(f"{self._name}:") from None

    def _lay_out(
        self, gpu: Gpu, plan: Plan, steps: dict[int, Pass | Total], slot_bytes: int
    ) -> _Layout:
        """Every kernel is loaded here, so that none fails to compile after another has stored."""
        programs = self._programs
        sizes, combinations = _words(plan.sizes()), _words(plan.combinations())
        addresses = _words(plan.addresses()).reshape(len(sizes), -1)
        dtype_codes = programs.dtype_codes[combinations]
        rows = device_rows(sizes, _words(plan.first_chunks()), addresses, dtype_codes)
        lengths = -(-sizes // CHUNK)
        chunks = int(lengths.sum())
        groups = list(_jobs(lengths, np.take(programs.variant_of, combinations)))
        tables = b"".join([rows.tobytes(), *(jobs.tobytes() for _, _, jobs in groups)])

        passes = [step for step in steps.values() if isinstance(step, Pass)]
        reductions = max((len(step.reductions) for step in passes), default=0)
        workspace = gpu.workspace(len(tables) + slot_bytes + 8 * reductions * chunks)
        start = workspace.address
        slots = start + len(tables)
        partials = slots + slot_bytes
        layout = _Layout(workspace, tables, [])

        def add(program: Program, blocks: int, *arguments: int) -> None:
            if blocks:
                layout.launches.append((gpu.load(program), blocks, (start, slots, *arguments)))

        for index, step in steps.items():
            if not isinstance(step, Pass):
                add(programs.folds[index], 1, plan.entries)
                continue
            address = start + rows.nbytes
            for variant, blocks, jobs in groups:
                add(programs.sweeps[index][variant], blocks, partials, chunks, address, len(jobs))
                address += jobs.nbytes
            if step.reductions:
                add(programs.folds[index], plan.entries, partials, chunks)
        if programs.results:
            add(programs.results, 1, plan.entries)
        return layout


def _words(data: bytes) -> NDArray[np.int64]:
    return np.frombuffer(data, np.int64)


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
