"""The CUDA back end. It is imported, and Numba with it, when a CUDA tensor is first passed.

`primitives` is what a thread can do and `driver` what the host can do. Under
NUMBA_ENABLE_CUDASIM=1 the simulator stands in for both, and all else runs unchanged.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from .requirements import advice, load_numba_cuda

try:
    from numba import config

    SIMULATED = bool(config.ENABLE_CUDASIM)
    if not SIMULATED:
        load_numba_cuda()
    lowest: Any = import_module(".simulator" if SIMULATED else ".primitives", __name__)
    Gpu: Any = (lowest if SIMULATED else import_module(".driver", __name__)).Gpu
except ImportError as error:
    raise ImportError(advice(error)) from error

device: Callable[[Callable[..., Any]], Any] = lowest.device
each = lowest.each
