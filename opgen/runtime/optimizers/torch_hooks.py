"""torch wraps every `step` for its hooks and its profiler, which takes a third of a tiny step."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

_P = ParamSpec("_P")
_R = TypeVar("_R")

_OPTIMIZERS = vars(sys.modules["torch.optim.optimizer"])
_PROFILER = vars(torch.autograd.profiler)


def _is_watched(optimizer: object) -> bool:
    """These names are private to torch. If one is gone, every step counts as watched."""
    own = vars(optimizer)
    return bool(
        own.get("_optimizer_step_pre_hooks", True)
        or own.get("_optimizer_step_post_hooks", True)
        or _OPTIMIZERS.get("_global_optimizer_pre_hooks", True)
        or _OPTIMIZERS.get("_global_optimizer_post_hooks", True)
        or _PROFILER.get("_is_profiler_enabled", True)
    )


def wrapped_while_watched(func: Callable[_P, _R]) -> Callable[_P, _R]:
    """The step, which goes through torch's wrapper only when that has something to do."""
    wrapped = torch.optim.Optimizer.profile_hook_step(func)

    @wraps(func)
    def choose(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        # A closure could add a hook, and beside its work the wrapper costs nothing.
        if len(args) != 1 or kwargs or torch.compiler.is_compiling() or _is_watched(args[0]):
            return wrapped(*args, **kwargs)
        return func(*args, **kwargs)

    return choose
