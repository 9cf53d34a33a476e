"""A plan's launches a step at a time, with the results of each passing through the host."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..extension import Plan
from ..stages import Results
from .language import Pass, Step, Total
from .layout import Layout, queue
from .streams import Site
from .table import slot_rows


def _result_slots(step: Step) -> list[int]:
    return [slot for _, slot in step.reductions] if isinstance(step, Pass) else []


class GpuStages:
    def __init__(self, site: Site, layout: Layout, steps: Sequence[Step], plan: Plan) -> None:
        self._site, self._layout, self._steps, self._entries = site, layout, steps, plan.entries
        self._slots = slot_rows(plan.slots(), plan.entries).copy()
        """As they are on the GPU: they are read back after every step that `put` may follow."""

    def run_step(self, index: int) -> Results:
        step, layout, entries = self._steps[index], self._layout, self._entries
        with self._in_use():
            queue(layout.steps[index])
            if not (isinstance(step, Total) or _result_slots(step)):
                return np.empty((entries, 0))
            size = self._slots.nbytes + (8 * entries if isinstance(step, Total) else 0)
            doubles = np.frombuffer(self._site.gpu.download(layout.slots, size))
        slots, terms = np.split(doubles, [self._slots.size])
        self._slots[:] = slots.reshape(self._slots.shape)
        if isinstance(step, Total):
            return terms.reshape(entries, 1)
        return self._slots[:entries].take(_result_slots(step), axis=1)

    def put(self, index: int, values: Results | float) -> None:
        step = self._steps[index]
        if isinstance(step, Total):
            self._slots[:, step.slot] = np.asarray(values).item()
        elif slots := _result_slots(step):
            self._slots[: self._entries, slots] = values
        else:
            return
        with self._in_use():
            self._site.gpu.upload(self._layout.slots, self._slots.tobytes())

    def finish(self) -> None:
        with self._in_use():
            queue(self._layout.results)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """The GPU is not held between steps, when other calls take theirs."""
        with self._site.entered(), self._layout.workspace.in_use():
            yield
