"""Finds out who is calling, where torch's wrappers tell an optimizer nothing."""

import inspect
import sys
from collections.abc import Iterator
from types import FrameType


def _frames_of(name: str) -> Iterator[FrameType]:
    module, frame = sys.modules.get(f"torch.distributed.{name}"), inspect.currentframe()
    while module and (frame := frame and frame.f_back):
        if frame.f_globals is vars(module):
            yield frame


def partitioner() -> str | None:
    """The wrapper that is making this optimizer for one process's share of the weights, if any."""
    for frame in _frames_of("optim.zero_redundancy_optimizer"):
        if getattr(frame.f_locals.get("self"), "world_size", 1) > 1:
            return "ZeroRedundancyOptimizer"
    return None


def is_in_checkpoint(module: str, prefix: str = "") -> bool:
    """Whether a caller is a function so named, in that module of torch.distributed.checkpoint."""
    frames = _frames_of(f"checkpoint.{module}")
    return any(frame.f_code.co_name.startswith(prefix) for frame in frames)
