"""Arrays with `__cuda_array_interface__`, such as CuPy's and Numba's, and the simulator's."""

from __future__ import annotations

import math
import sys
from contextlib import nullcontext
from functools import cache
from typing import Any, TypeAlias, cast

import numpy as np

from .for_dlpack import DLPack
from .for_numpy import dtype_name, numpy_dtype
from .frameworks import framework_of
from .native import cuda_module
from .refusals import Refusal
from .views import CUDA, LEGACY_STREAM, Array, Framework, View, element_strides

_DeviceArray: TypeAlias = Any
"""Neither CuPy nor Numba has types."""
_UNKNOWN = -1


class CudaArrays(Framework[_DeviceArray]):
    def describe(self, tensor: _DeviceArray) -> View:
        if _is_simulated(tensor):
            return framework_of(tensor._ary).describe(tensor._ary)._replace(device=(CUDA, 0))
        # CuPy names the current stream of the current device, which may not be the array's.
        with tensor.device if _is_cupy(tensor) else nullcontext():
            interface = tensor.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise Refusal(TypeError, "is a masked array, whose mask would be ignored")
        address, read_only = interface["data"]
        if interface.get("version", 0) < 3 and hasattr(tensor, "__dlpack__"):
            # Older versions have no streams, so only DLPack waits for the producer's work.
            view = DLPack().describe(tensor)
            return view._replace(writable=view.writable and not read_only)

        # The interface has no name for bfloat16.
        is_bfloat16 = (
            "V" in interface["typestr"] and str(getattr(tensor, "dtype", "")) == "bfloat16"
        )
        dtype = "bfloat16" if is_bfloat16 else _dtype_named(interface["typestr"])
        shape = tuple(interface["shape"])
        # Numba's interface calls a broadcast array dense.
        strides = (
            tensor.strides if hasattr(tensor, "__cuda_ndarray__") else interface.get("strides")
        )
        has_memory = address and all(shape)
        return View(
            address=address or 0,
            dtype=dtype,
            shape=shape,
            strides=None if strides is None else element_strides(strides, shape, dtype),
            device=(CUDA, cuda_module("driver").ordinal_of(address) if has_memory else _UNKNOWN),
            writable=not read_only,
            # Numba names no stream for an array that is on the default one.
            stream=interface.get("stream") or LEGACY_STREAM,
        )

    def empty(self, model: _DeviceArray, shape: tuple[int, ...] | None, dtype: str) -> object:
        if _is_cupy(model):
            cupy, kind = sys.modules["cupy"], numpy_dtype(dtype)
            with model.device:
                return cupy.empty_like(model, kind) if shape is None else cupy.empty(shape, kind)
        if not hasattr(model, "__cuda_ndarray__"):
            return DLPack.empty_beside(model, self.describe(model), shape, dtype)

        from numba import cuda

        view, stored = self.describe(model), numpy_dtype(dtype)
        layout: dict[str, object] = {}
        if shape is None and view.strides and all(view.shape):
            layout["strides"] = _dense_like(view.shape, view.strides, stored.itemsize)
        with cuda.gpus[max(view.device[1], 0)]:
            shape = view.shape if shape is None else shape
            return cuda.device_array(shape, stored, stream=model.stream, **layout)

    def read(self, tensor: _DeviceArray) -> Array:
        if _is_cupy(tensor):
            return cast(Array, tensor.get(order="A"))
        values: Array = tensor.copy_to_host()
        _wait_for(tensor)
        return values

    def write(self, tensor: _DeviceArray, values: Array | np.float64) -> None:
        """The tensor has no gaps, as `empty` makes them."""
        if _is_simulated(tensor):
            framework_of(tensor._ary).write(tensor._ary, values)
            return
        # CuPy and Numba copy only to C or Fortran order, so the axes are put in memory's order.
        axes = sorted(range(tensor.ndim), key=lambda axis: -tensor.strides[axis])
        values = np.broadcast_to(values, tensor.shape).transpose(axes)
        staged = values.astype(tensor.dtype, order="C")
        if _is_cupy(tensor):
            tensor.transpose(axes).set(staged)
        else:
            layout = (staged.size,), (staged.itemsize,), staged.dtype
            flat = type(tensor)(*layout, stream=tensor.stream, gpu_data=tensor.gpu_data)
            flat.copy_to_device(staged.reshape(-1))
            _wait_for(tensor)


def _wait_for(array: _DeviceArray) -> None:
    """Numba's copies are asynchronous if the array has a stream of its own."""
    if array.stream:
        array.stream.synchronize()


@cache
def _dtype_named(typestr: str) -> str:
    return dtype_name(np.dtype(typestr))


def _is_cupy(tensor: _DeviceArray) -> bool:
    return "cupy" in sys.modules and isinstance(tensor, sys.modules["cupy"].ndarray)


def _is_simulated(tensor: _DeviceArray) -> bool:
    return isinstance(getattr(tensor, "_ary", None), np.ndarray)


def _dense_like(shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> tuple[int, ...]:
    """Byte strides without gaps, whose axes are in the order that `strides` has them."""
    order = sorted(range(len(shape)), key=lambda axis: abs(strides[axis]))
    inner = [order[: order.index(axis)] for axis in range(len(shape))]
    return tuple(size * math.prod(shape[axis] for axis in axes) for axes in inner)
