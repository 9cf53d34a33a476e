"""Activation functions written as kernels, against eager torch. Both sides allocate the result."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional

import opgen

from .report import Row, faster
from .timing import Contestant, interleave

SHAPE = (1024, 3072)
_PEERS: dict[str, tuple[int, Callable[..., torch.Tensor]]] = {
    "gelu_tanh": (1, partial(functional.gelu, approximate="tanh")),
    "gelu_erf": (1, functional.gelu),
    "swiglu": (2, lambda gate, up: functional.silu(gate) * up),
}
"""By operator, its number of inputs and torch's way to compute it."""


def forward(work: str, _: object, *, op: str, lead: float) -> Iterator[Row]:
    count, peer = _PEERS[op]
    # Once glibc has freed a block this large, it keeps smaller ones. Otherwise page faults on
    # fresh results would take longer than the work, for whichever side was unlucky.
    torch.empty(30 << 20, dtype=torch.uint8)
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(SHAPE, generator=generator) for _ in range(count)]
    ours = getattr(opgen.load(Path(__file__).with_name("specs")), op)
    torch.testing.assert_close(ours(*inputs), peer(*inputs))
    contestants: dict[str, Contestant] = {
        "ours": partial(ours, *inputs),
        "torch": partial(peer, *inputs),
    }
    times = interleave(contestants)
    yield faster(work, times["ours"], "eager torch", times["torch"], by=lead)
