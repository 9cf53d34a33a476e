"""The whole `.step()` of the torch classes, against what a user would otherwise take."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import prodigyopt
import schedulefree
import torch

import optimops.torch
from examples.model_shapes import resnet50

from . import optimizer_peers as peers
from . import workloads
from .optimizer_peers import DECAY, LR, TRUST
from .report import Row, faster
from .timing import interleave
from .workloads import Shapes, Tensors

Maker = Callable[[Tensors], Any]
FUSED = "torch.optim.AdamW(fused=True)"

CATALOGUE = (
    "Adam",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adamax",
    "ASGD",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
)
PACKAGES = {"AdamWScheduleFree": (schedulefree, 5), "Prodigy": (prodigyopt, 3)}
"""The authors' own, and the lead that ours must have."""


class _Clipped:
    """torch's fused AdamW after its clipping, which always multiplies, if only by 1."""

    def __init__(self, weights: Tensors, max_norm: float) -> None:
        self._weights, self._max_norm = weights, max_norm
        self._optimizer = torch.optim.AdamW(weights, fused=True)

    def step(self) -> None:
        torch.nn.utils.clip_grad_norm_(self._weights, self._max_norm, foreach=True)
        self._optimizer.step()


def _race(shapes: Shapes, makers: Mapping[str, Maker]) -> dict[str, float]:
    """Each optimizer's seconds per step. Each starts from the same weights and gradients."""
    models = {name: workloads.tensor_lists(shapes, 2) for name in makers}
    optimizers = {name: workloads.ready(make(models[name][0])) for name, make in makers.items()}

    def give_new_gradients(name: str) -> None:
        for weight, grad in zip(*models[name], strict=True):
            weight.grad = grad.detach()

    (start,) = workloads.tensor_lists(shapes[:4], 1)
    for name, optimizer in optimizers.items():
        give_new_gradients(name)
        optimizer.step()
        for before, ours, theirs in zip(start, models["ours"][0], models[name][0], strict=False):
            torch.testing.assert_close(theirs - before, ours - before, rtol=0.02, atol=2e-9)

    steps = {name: optimizer.step for name, optimizer in optimizers.items()}
    times = interleave(steps, seconds=4, before=give_new_gradients)
    workloads.require_ordinary_values(models["ours"])
    return times


def adamw(work: str, _: object, *, shapes: Shapes, lead: float) -> Iterator[Row]:
    makers: dict[str, Maker] = {
        "ours": optimops.torch.AdamW,
        FUSED: lambda weights: torch.optim.AdamW(weights, fused=True),
    }
    yield from _rows(work, shapes, makers, {FUSED: lead})


def against_torchs(work: str, _: object, *, name: str) -> Iterator[Row]:
    """Against the fastest form of torch's class of that name."""
    form, lead = ("fused", 1.05) if name in ("Adam", "Adagrad") else ("foreach", 5)
    peer = f"torch.optim.{name}({form}=True)"
    makers: dict[str, Maker] = {
        "ours": getattr(optimops.torch, name),
        peer: lambda weights: getattr(torch.optim, name)(weights, **{form: True}),
    }
    yield from _rows(work, [(1024, 1024)] * 24, makers, {peer: lead})


def against_authors(work: str, _: object, *, name: str) -> Iterator[Row]:
    package, lead = PACKAGES[name]
    # On gradients that never change, Prodigy's estimate would soon overflow.
    options = {"growth_rate": 1.02} if name == "Prodigy" else {}
    makers: dict[str, Maker] = {
        "ours": partial(getattr(optimops.torch, name), **options),
        package.__name__: partial(getattr(package, name), **options),
    }
    yield from _rows(work, [(1024, 1024)] * 24, makers, {package.__name__: lead})


def clipped_adamw(work: str, _: object) -> Iterator[Row]:
    peer = "clip_grad_norm_ and the fused step"
    makers: dict[str, Maker] = {
        "ours": lambda weights: optimops.torch.AdamW(weights, max_grad_norm=1),
        peer: lambda weights: _Clipped(weights, max_norm=1),
    }
    yield from _rows(work, resnet50(), makers, {peer: 1.6})


def lion(work: str, _: object) -> Iterator[Row]:
    makers: dict[str, Maker] = {
        "ours": lambda weights: optimops.torch.Lion(weights, lr=LR, weight_decay=DECAY),
        "torch.compile": peers.CompiledLion,
    }
    yield from _rows(work, resnet50(), makers, {"torch.compile": 1.15})


def lamb(work: str, _: object) -> Iterator[Row]:
    makers: dict[str, Maker] = {
        "ours": lambda weights: optimops.torch.LAMB(weights, lr=LR, weight_decay=DECAY),
        "torch._foreach": peers.ForeachLamb,
    }
    yield from _rows(work, resnet50(), makers, {"torch._foreach": 3})


def lars(work: str, _: object) -> Iterator[Row]:
    makers: dict[str, Maker] = {
        "ours": lambda weights: optimops.torch.LARS(
            weights, lr=LR, trust_coefficient=TRUST, weight_decay=DECAY
        ),
        "torch._foreach": peers.ForeachLars,
    }
    yield from _rows(work, resnet50(), makers, {"torch._foreach": 3})


def _rows(
    work: str, shapes: Shapes, makers: Mapping[str, Maker], leads: Mapping[str, float]
) -> Iterator[Row]:
    times = _race(shapes, makers)
    for peer, lead in leads.items():
        yield faster(work, times["ours"], peer, times[peer], by=lead)
