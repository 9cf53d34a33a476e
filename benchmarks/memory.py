"""How far calls raise a process's peak resident memory. Linux only.

Each side gets a fresh process: in a used one, a temporary could hide in memory that the allocator
already holds.
"""

import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

import optimops.torch
from examples.model_shapes import resnet50

from . import workloads
from .workloads import ADAMW_PARAMS, SGD_PARAMS, Tensors

PEAK_RESET = Path("/proc/self/clear_refs")
CLASSES: dict[str, dict[str, Any]] = {name: {} for name in optimops.torch.__all__} | {
    "AdamW": {"max_grad_norm": 1, "amsgrad": True, "master_weights": True},
    "Adam": {"max_grad_norm": 1, "amsgrad": True, "master_weights": True},
    "RMSprop": {"momentum": 0.9, "centered": True},
    "SGD": {"momentum": 0.9},
}


def peak_growth(side: str, threads: int) -> int:
    """Bytes, for AdamW, SGD and the norms on ResNet-50's shapes. `side` is optimops or torch."""
    command = [sys.executable, "-m", __name__, side, str(threads)]
    return int(subprocess.check_output(command))


def growth_of_classes() -> list[int]:
    """The same for each class's first three steps, less the bytes of its state.

    Importing torch takes longer than that, so the processes are forks of one, and have one thread.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        return list(pool.map(partial(_measure, threads=1), CLASSES))


def _call_all(side: str, lists: list[Tensors]) -> Tensors:
    """Returns any state that was made."""
    weights, grads, *moments = lists
    if side in CLASSES:
        for weight, grad in zip(weights, grads, strict=True):
            weight.grad = grad
        optimizer = workloads.ready(getattr(optimops.torch, side)(weights, **CLASSES[side]))
        for _ in range(3):
            optimizer.step()
        values = [value for state in optimizer.state.values() for value in state.values()]
        return list(filter(torch.is_tensor, values))
    if side == "optimops":
        optimops.adamw(weights, grads, moments[0], moments[1], **ADAMW_PARAMS)
        optimops.multi_sgd_update(weights, grads, **SGD_PARAMS)
        optimops.multi_sum_sq(weights)
    else:
        workloads.torch_adamw(lists)()
        workloads.torch_sgd(weights, grads)()
        workloads.torch_norms(weights)()
    return []


def _peak() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def _measure(side: str, threads: int) -> int:
    torch.set_num_threads(threads)
    optimops.set_num_threads(threads)
    lists = workloads.tensor_lists(resnet50(), 2 if side in CLASSES else 4)
    # Loading code and starting threads is not the calls' memory. These tensors are enough work
    # for that, and each too small to leave the allocator room for a large temporary.
    warm_up = workloads.tensor_lists([(1 << 14,)] * 64, 4)
    warm_up.append(_call_all(side, warm_up))  # Kept: once freed, it would be room too.

    PEAK_RESET.write_text("5")
    before = _peak()
    state = [t for _ in range(1 if side in CLASSES else 3) for t in _call_all(side, lists)]
    return max(0, _peak() - before - sum(tensor.nbytes for tensor in state))


if __name__ == "__main__":
    print(_measure(sys.argv[1], int(sys.argv[2])))
