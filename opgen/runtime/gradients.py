"""Notices a call that needs a gradient. If its operator has none, this keeps that from hiding."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from .fields import Argument
from .frameworks import framework_of
from .native import PACKAGE
from .views import Framework

if TYPE_CHECKING:
    from .operators import Operator
    from .torch_operators.autograd import Gradient


def is_needed(op: str, tensors: Sequence[object]) -> bool:
    """Whether autograd wants the call recorded. Forward mode is refused: it would see zero."""
    if (torch := sys.modules.get("torch")) is None:
        return False
    own = [it for it in tensors if isinstance(it, torch.Tensor)]
    forward_ad = torch.autograd.forward_ad
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(it).tangent is not None for it in own
    ):
        raise NotImplementedError(f"{op} has no forward-mode derivative")
    return bool(torch.is_grad_enabled()) and any(it.requires_grad for it in own)


@cache
def of(op: Operator) -> Gradient:
    import_module(f"{PACKAGE}.torch")  # It defines the operators.
    from .torch_operators.registry import gradient_of

    return gradient_of(op)


class Activation(NamedTuple):
    """A tensor that was computed from parameters, which expect a gradient through it."""

    argument: Argument
    framework: Framework[object]
    tensor: object


def activations_among(arguments: Sequence[Argument]) -> list[Activation]:
    return [
        Activation(argument, framework, tensor)
        for argument in arguments
        for framework, tensors in argument.by_framework().items()
        for tensor in framework.activations(tensors)
    ]


def report_cut(op: str, arguments: Sequence[Argument], activations: Sequence[Activation]) -> None:
    """Warn if a result will lack its gradient. Where one would be wrong, make backward raise."""
    read = [it for it in activations if it.argument.field.access != "out"]
    overwritten = [it for it in activations if it.argument.field.access != "in"]
    results = sum(
        framework_of(tensor).is_floating(tensor)
        for it in arguments
        if it.field.access != "in"
        for tensor in it.tensors
    )
    remedy = (
        "If you need one, give its spec 'differentiable: true' or a 'backward' operator, "
        "or wrap the call in a torch.autograd.Function."
    )
    if read and results > len(overwritten):
        warnings.warn(
            f"{op} has no gradient, so backward() will not reach the layers that computed "
            f"{read[0].argument.name_of(read[0].tensor)}. {remedy} "
            "If not, pass the tensor's detach(), or call under torch.no_grad().",
            stacklevel=_frames_in_package(),
        )
    for argument, framework, tensor in overwritten:
        message = f"{op} has no gradient, but wrote to an activation in {argument.field.name}."
        framework.block_gradient(tensor, f"{message} {remedy}")


def _frames_in_package() -> int:
    """The `stacklevel` that makes the caller's warning point at the user's line."""
    count, frame = 0, inspect.currentframe()
    # The warning comes from within a context manager, or from within torch's dispatcher.
    ours = f"{PACKAGE}.", "contextlib.", "torch._ops."
    while frame and f"{frame.f_globals.get('__name__')}.".startswith(ours):
        count, frame = count + 1, frame.f_back
    return count
