"""What a call from Python costs when its tensors are too small to matter."""

from collections.abc import Iterator
from functools import partial

import torch

import optimops

from . import workloads
from .report import Row, within
from .timing import Contestant, interleave

BURST = 100
"""Calls in a turn: one alone is too short for the clock."""


def multi_lars(work: str, _: object) -> Iterator[Row]:
    (tensors,) = workloads.tensor_lists([(64,)] * 4, 1)
    arrays = [tensor.numpy() for tensor in tensors]
    calls: dict[str, Contestant] = {
        "torch": partial(optimops.multi_lars, *tensors, eta=0.001, eps=1e-8),
        "NumPy": partial(optimops.multi_lars, *arrays, eta=0.001, eps=1e-8),
        "peer": partial(torch.addcmul, *tensors[:3]),
    }
    bursts = interleave({name: partial(_burst, call) for name, call in calls.items()}, seconds=2)
    times = {name: seconds / BURST for name, seconds in bursts.items()}
    for kind in ["torch", "NumPy"]:
        yield within(f"{work}, {kind}", times[kind], "torch.addcmul", times["peer"], factor=4)


def _burst(call: Contestant) -> None:
    for _ in range(BURST):
        call()
