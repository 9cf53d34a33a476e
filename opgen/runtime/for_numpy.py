"""NumPy arrays."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np

from .native import address_of, ffi, lib
from .refusals import Refusal
from .tables import DTYPES
from .views import Framework, Reader, View, element_strides, known_dtype

_WRITEABLE = 0x400  # NPY_ARRAY_WRITEABLE


def holding_the_gil(function: Any, context: int) -> Reader:
    """A native reader, called through ctypes because cffi would release the GIL."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)
    call = prototype(address_of(function))
    return lambda reading: int(call(reading, context))


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  Importing it teaches NumPy the name.
    return np.dtype(name)


def dtype_name(dtype: np.dtype[Any]) -> str:
    if not dtype.isnative:
        raise Refusal(TypeError, "is byte-swapped, but must be in this machine's byte order")
    return known_dtype(dtype.name)


@cache
def _reader(written: bool, has_bfloat16: bool) -> tuple[Reader, object]:
    """The reader, and what it points to. It knows a dtype by the one object NumPy has for it."""
    known = {name: numpy_dtype(name) for name in DTYPES if has_bfloat16 or name != "bfloat16"}
    objects = ffi.new("uintptr_t[]", [id(dtype) for dtype in known.values()])
    dtypes = ffi.new("og_dtype[]", [(*DTYPES[name], 1) for name in known])
    fields = [object.__basicsize__, _WRITEABLE * written, len(known), objects, dtypes]
    rules = ffi.new("og_numpy_rules *", fields)
    return holding_the_gil(lib.og_python_read_numpy, address_of(rules)), (known, fields, rules)


class NumPy(Framework):
    def describe(self, tensor: Any) -> View:
        if hasattr(tensor, "mask") and isinstance(tensor, np.ma.MaskedArray):
            raise Refusal(TypeError, "is a masked array, whose mask would be ignored")
        dtype = dtype_name(tensor.dtype)
        strides = element_strides(tensor.strides, tensor.shape, dtype)
        return View(
            tensor.ctypes.data, dtype, tensor.shape, strides, writable=tensor.flags.writeable
        )

    def empty(self, model: Any, shape: tuple[int, ...] | None, dtype: str) -> Any:
        if shape is None:
            return np.empty_like(model, numpy_dtype(dtype), subok=False)
        return np.empty(shape, numpy_dtype(dtype))

    def read(self, tensor: Any) -> Any:
        return tensor

    def reader(self, types: set[type], written: bool) -> Reader | None:
        known_layout = sys.implementation.name == "cpython" and np.__version__ < "3"
        if known_layout and types == {np.ndarray}:
            return _reader(written, "ml_dtypes" in sys.modules)[0]
        return None
