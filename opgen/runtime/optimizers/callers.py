"""Finds out who is calling, where torch's wrappers tell an optimizer nothing."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


def _frames_of(name: str) -> Iterator[FrameType]:
    module, frame = sys.modules.get(f"torch.distributed.{name}"), inspect.currentframe()
    while module and (frame := frame and frame.f_back):
        if frame.f_globals is vars(module):
            yield frame


def zero_process_group() -> ProcessGroup | None:
    """That of the ZeroRedundancyOptimizer which is making this optimizer, if there is one.

    It keeps `process_group=` for itself, and gives the optimizer one process's weights as if they
    were the whole model. Nothing but the call stack shows that a total has further parts.
    """
    for frame in _frames_of("optim.zero_redundancy_optimizer"):
        if getattr(wrapper := frame.f_locals.get("self"), "world_size", 1) > 1:
            return cast("ProcessGroup", getattr(wrapper, "process_group", None))
    return None


def is_in_checkpoint(module: str, prefix: str = "") -> bool:
    """Whether a caller is a function so named, in that module of torch.distributed.checkpoint."""
    frames = _frames_of(f"checkpoint.{module}")
    return any(frame.f_code.co_name.startswith(prefix) for frame in frames)
