"""An operator has no gradient. This keeps a call on activations from hiding that."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from .fields import Argument
from .frameworks import framework_of
from .native import PACKAGE
from .views import Framework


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
        "float" in framework_of(tensor).describe(tensor).dtype
        for it in arguments
        if it.field.access != "in"
        for tensor in it.tensors
    )
    remedy = "If you need one, wrap the call in a torch.autograd.Function."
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
    ours = PACKAGE, "contextlib"  # The warning comes from within a context manager.
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ours:
        count, frame = count + 1, frame.f_back
    return count
