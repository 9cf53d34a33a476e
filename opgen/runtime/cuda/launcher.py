"""Runs a plan on its GPU. The planner in C has checked the call and filled the host's slots."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..extension import Plan
from ..fields import Argument
from ..operators import Operator
from ..stages import Stages, steps_of
from .layout import Layout, lay_out, queue
from .programs import programs_of
from .staged import GpuStages
from .streams import Site, site_of


class Launcher:
    """Keeps one plan's tables on the GPU, and uploads only those that have changed."""

    def __init__(self, op: Operator, absent: frozenset[int]) -> None:
        self._name = op.name
        self._programs = programs_of(op, absent)
        self._layout: Layout | None = None
        self._source: object = None
        """The GPU, the plan's version and storage, and the work that the layout is for."""
        self._slots = b""

    def run(self, plan: Plan, arguments: Sequence[Argument]) -> None:
        _, ordinal = plan.device
        if ordinal < 0:  # No tensor has an address, so all are empty.
            return
        needed = [index for index, step in enumerate(steps_of(plan)) if step.is_needed]
        with self._uploaded(plan, site_of(self._name, plan, arguments), needed) as layout:
            for launches in layout.steps.values():
                queue(launches)
            queue(layout.results)

    def staged(self, plan: Plan, arguments: Sequence[Argument], steps: Sequence[int]) -> Stages:
        site = site_of(self._name, plan, arguments)
        with self._uploaded(plan, site, steps) as layout:
            return GpuStages(site, layout, self._programs.steps, plan)

    @contextmanager
    def _uploaded(self, plan: Plan, site: Site, needed: Sequence[int]) -> Iterator[Layout]:
        """The plan's layout, with its workspace in use."""
        gpu, slots = site.gpu, plan.slots()
        steps = {index: self._programs.steps[index] for index in needed}
        skipped = self._programs.skipped(slots, plan.entries)
        source = gpu, plan.version, plan.storage, list(steps), skipped
        with site.entered():
            # Forgotten meanwhile, so that an exception cannot leave a stale one behind.
            kept, self._layout = self._layout if source == self._source else None, None
            layout = kept or lay_out(gpu, self._programs, plan, steps, skipped, len(slots))
            with layout.workspace.in_use():
                if not kept:
                    gpu.upload(layout.workspace.address, layout.tables + slots)
                elif slots != self._slots:
                    gpu.upload(layout.slots, slots)
                self._layout, self._source, self._slots = layout, source, slots
                yield layout
