"""The CUDA back end. It is imported, and Numba with it, when a CUDA tensor is first passed.

`primitives` is what a thread can do and `driver` what the host can do. Under
NUMBA_ENABLE_CUDASIM=1 the simulator stands in for both, and all else runs unchanged.
"""

from collections.abc import Callable
from functools import cache

from .interfaces import Gpu, Primitives
from .requirements import advice, load_numba_cuda


def _back_end() -> tuple[Primitives, Callable[[int], Gpu]]:
    if SIMULATED:
        from . import simulator

        return simulator, simulator.Gpu
    load_numba_cuda()
    from . import driver, primitives

    return primitives, driver.Gpu


try:
    from numba import config

    SIMULATED = bool(config.ENABLE_CUDASIM)
    lowest, _new_gpu = _back_end()
except ImportError as error:
    raise ImportError(advice(error)) from error

device, each = lowest.device, lowest.each
gpu_numbered = cache(_new_gpu)
