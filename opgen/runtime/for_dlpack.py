"""Tensors of any library that offers DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from .for_numpy import numpy_dtype
from .native import ffi
from .refusals import Refusal
from .tables import DTYPES
from .views import CUDA, LEGACY_STREAM, Framework, View, capsule_pointer

ffi.cdef("""
typedef struct {
  uint32_t major, minor; void *context, *deleter; uint64_t flags; og_tensor tensor;
} og_versioned_tensor;
""")

_READ_ONLY, _IS_COPIED = 1, 2
_ON_A_GPU = (CUDA, 13)  # 13 is CUDA's managed memory.
_NAMES = {(code, bits, 1): name for name, (code, bits) in DTYPES.items()}


class DLPack(Framework):
    def describe(self, tensor: Any) -> View:
        stream = LEGACY_STREAM if tensor.__dlpack_device__()[0] in _ON_A_GPU else None
        # The capsule is kept unconsumed: it holds the memory, and frees it when it goes.
        capsule = _export(tensor, {"stream": stream} if stream else {})
        try:
            pointer = capsule_pointer(capsule, b"dltensor_versioned")
        except ValueError:
            found, flags = ffi.cast("og_tensor *", capsule_pointer(capsule, b"dltensor")), 0
        else:
            managed = ffi.cast("og_versioned_tensor *", pointer)
            if managed.major != 1:
                raise Refusal(TypeError, f"speaks DLPack {managed.major}, but must speak DLPack 1")
            found, flags = managed.tensor, managed.flags

        dtype = found.dtype.code, found.dtype.bits, found.dtype.lanes
        if dtype not in _NAMES:
            text = "has an unsupported dtype: DLPack code {}, {} bits, {} lanes"
            raise Refusal(TypeError, text.format(*dtype))
        return View(
            address=found.data and found.data + found.byte_offset,
            dtype=_NAMES[dtype],
            shape=tuple(found.shape[axis] for axis in range(found.ndim)),
            strides=tuple(found.strides[0 : found.ndim]) if found.strides else None,
            device=(found.device.type, found.device.id),
            writable=not flags & (_READ_ONLY | _IS_COPIED),
            stream=stream,
            owner=capsule,
        )

    def empty(self, model: Any, shape: tuple[int, ...] | None, dtype: str) -> Any:
        return self.empty_beside(model, self.describe(model), shape, dtype)

    @staticmethod
    def empty_beside(model: Any, view: View, shape: tuple[int, ...] | None, dtype: str) -> Any:
        shape = view.shape if shape is None else shape
        if hasattr(model, "__array_namespace__"):
            library = model.__array_namespace__()
            return library.empty(shape, dtype=getattr(library, dtype), device=model.device)
        if view.device[0] in _ON_A_GPU:
            raise Refusal(TypeError, f"must be passed: {type(model).__name__} cannot be allocated")
        return np.empty(shape, numpy_dtype(dtype))


def _export(tensor: Any, options: dict[str, Any]) -> object:
    try:
        try:
            return tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # The protocol's way of finding a producer older than version 1.
            return tensor.__dlpack__(**options)
    except BufferError as error:
        raise Refusal(ValueError, f"cannot be exported through DLPack: {error}") from None
