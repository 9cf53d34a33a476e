"""What is used of CuPy's and Numba's arrays. Neither library has types of its own."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal, NotRequired, Protocol, TypedDict, TypeGuard

import numpy as np

from .views import Array


class Interface(TypedDict):
    version: NotRequired[int]
    data: tuple[int | None, bool]
    """The address, and whether it is read-only."""
    typestr: str
    shape: Sequence[int]
    strides: NotRequired[Sequence[int] | None]
    stream: NotRequired[int | None]
    mask: NotRequired[object]


class DeviceArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> Interface: ...


class StridedArray(DeviceArray, Protocol):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[np.generic]


class CupyArray(StridedArray, Protocol):
    device: AbstractContextManager[object]

    def get(self, *, order: Literal["A"]) -> Array: ...
    def set(self, values: Array, /) -> None: ...
    def transpose(self, axes: Sequence[int], /) -> CupyArray: ...


class NumbaStream(Protocol):
    def synchronize(self) -> None: ...


class NumbaArray(StridedArray, Protocol):
    stream: NumbaStream | Literal[0]
    gpu_data: object

    def __init__(self, *layout: object, stream: object, gpu_data: object) -> None: ...
    def copy_to_host(self) -> Array: ...
    def copy_to_device(self, values: Array, /) -> None: ...


class SimulatedArray(Protocol):
    _ary: Array

    def __init__(self, values: Array, /) -> None: ...


def is_cupy(tensor: object) -> TypeGuard[CupyArray]:
    return "cupy" in sys.modules and isinstance(tensor, sys.modules["cupy"].ndarray)


def is_numba(tensor: object) -> TypeGuard[NumbaArray]:
    return hasattr(tensor, "__cuda_ndarray__")


def is_simulated(tensor: object) -> TypeGuard[SimulatedArray]:
    return isinstance(getattr(tensor, "_ary", None), np.ndarray)
