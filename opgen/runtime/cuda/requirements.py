"""Loads numba-cuda, or says what to install."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import numpy as np

from ..tables import LIBRARY

# The `cuda` extra. cuda-core declares the oldest cuda-bindings that it works with only in extras.
REQUIREMENTS = (
    "numba-cuda[cu13]>=0.30.4,<0.31",
    "cuda-core[minimal-sysctk13]>=1.3.1",
    "cuda-toolkit[nvjitlink]==13.*",
    "platformdirs>=3",
)


def advice(cause: object) -> str:
    install = " ".join(["pip install", *(f'"{requirement}"' for requirement in REQUIREMENTS)])
    return (
        f"{LIBRARY}: CUDA tensors need numba-cuda and the NVIDIA packages that match it. "
        f"Run: {install}\nWhat went wrong: {cause}"
    )


def load_numba_cuda() -> None:
    """Numba's own CUDA target lacks what is used here, and so may other versions of this one."""
    version = import_module("numba_cuda").__version__
    if not version.startswith("0.30."):
        raise ImportError(f"numba-cuda is at version {version}")
    with _numpy_before_2_5():
        import_module("numba.cuda.np.arrayobj")


@contextmanager
def _numpy_before_2_5() -> Iterator[None]:
    """While it loads, numba-cuda names `row_stack` and makes a `timedelta64` without a unit."""
    lent = {} if hasattr(np, "row_stack") else {"row_stack": np.vstack}
    vars(np).update(lent)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"numba\.cuda")
            yield
    finally:
        for name in lent:
            delattr(np, name)
