"""The tensors that contestants share, and the calls of optimops and torch on them."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .timing import Contestant

Shapes = Sequence[tuple[int, ...]]
Tensors = list[torch.Tensor]

LR, DECAY, STEP = 1e-3, 0.01, 100
ADAMW_PARAMS: dict[str, Any] = {"steps": STEP, "lrs": LR, "wds": DECAY}
SGD_PARAMS: dict[str, Any] = {"lrs": LR, "wds": DECAY}
VALUE_RANGE = (0.005, 0.015)


def tensor_lists(
    shapes: Shapes, count: int, dtype: torch.dtype = torch.float32, device: str = "cpu"
) -> list[Tensors]:
    """`count` lists of tensors, whose values stay ordinary however many steps are taken.

    The gradients never change and are clear of zero, so the moments settle on them instead of
    decaying into slow subnormals.
    """
    generator = torch.Generator().manual_seed(0)
    return [
        [
            torch.empty(shape, dtype=dtype).uniform_(*VALUE_RANGE, generator=generator).to(device)
            for shape in shapes
        ]
        for _ in range(count)
    ]


def misaligned(tensor: torch.Tensor) -> torch.Tensor:
    """A copy at an odd address."""
    copy = torch.frombuffer(bytearray(1 + tensor.nbytes), dtype=tensor.dtype, offset=1)
    return copy.view(tensor.shape).copy_(tensor)


def ready(optimizer: Any) -> Any:
    """In train mode, if it has modes."""
    if hasattr(optimizer, "train"):
        optimizer.train()
    return optimizer


def require_ordinary_values(lists: Sequence[Tensors]) -> None:
    """Refuse times that subnormals, infinities or NaNs may have distorted."""
    for tensors in lists:
        for tensor in tensors:
            subnormal = (tensor != 0) & (tensor.abs() < torch.finfo(tensor.dtype).tiny)
            if subnormal.any() or not tensor.isfinite().all():
                raise RuntimeError("the tensors drifted into subnormal or non-finite values")


def torch_adamw(lists: Sequence[Tensors]) -> Contestant:
    """The bare kernel, without the optimizer's bookkeeping or its increments of the counts."""
    weights, grads, exp_avgs, exp_avg_sqs = lists
    steps = [torch.tensor(float(STEP), device=weight.device) for weight in weights]
    return functools.partial(
        torch._fused_adamw_,
        weights,
        grads,
        exp_avgs,
        exp_avg_sqs,
        [],
        steps,
        lr=LR,
        beta1=0.9,
        beta2=0.999,
        weight_decay=DECAY,
        eps=1e-8,
        amsgrad=False,
        maximize=False,
    )


def torch_sgd(weights: Tensors, grads: Tensors) -> Contestant:
    return functools.partial(
        torch._fused_sgd_,
        weights,
        grads,
        [],
        weight_decay=DECAY,
        momentum=0.0,
        lr=LR,
        dampening=0.0,
        nesterov=False,
        maximize=False,
        is_first_step=False,
    )


def torch_norms(tensors: Tensors) -> Contestant:
    return functools.partial(torch._foreach_norm, tensors)
