"""primitives.py and driver.py once more, for Numba's simulator. Device memory is host memory."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np
from numba import cuda

Function: TypeAlias = Callable[..., Any]

sqrt = np.sqrt


def device(function: Function) -> Any:
    # The simulator gives `cuda` its in-kernel meaning. That is slow, so only where it is used.
    return cuda.jit(function, device=True) if "cuda" in function.__code__.co_names else function


def by_precision(float32: Function, float64: Function) -> Function:
    return lambda *arguments: (float32 if arguments[0].itemsize == 4 else float64)(*arguments)


def bit_cast(x: Any) -> Any:
    return x.view(f"{'u' if x.dtype.kind == 'f' else 'f'}{x.itemsize}")


def each(functions: Sequence[Function]) -> Function:
    return lambda *arguments: tuple(f(index, *arguments) for index, f in enumerate(functions))


def memory(address: int, name: str, count: int) -> Any:
    """The values at an address, which must be aligned as a GPU requires."""
    size = np.dtype(name).itemsize * count
    assert address % size == 0, f"misaligned access to {size} bytes at {address:#x}"
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(int(address))), name)


def reader(name: str, count: int) -> Function:
    return lambda address: tuple(memory(address, name, count))


def writer(name: str, count: int) -> Function:
    return lambda address, values: np.copyto(memory(address, name, count), values, "no")


def bits_of(x: Any) -> int:
    return int(x.view(np.uint32))


def from_bits(bits: int) -> Any:
    return np.uint32(bits).view(np.float32)


def from_float16(bits: Any) -> Any:
    return np.float32(bits.view(np.float16))


def to_float16(x: Any) -> Any:
    return np.float16(x).view(np.uint16)


block_index = device(lambda: cuda.blockIdx.x)
thread_index = device(lambda: cuda.threadIdx.x)


class Workspace:
    def __init__(self, size: int) -> None:
        self._words = np.empty(size // 8, np.int64)
        self.address = self._words.ctypes.data


class Gpu:
    """The one simulated GPU. It has no streams: all work is done when it is asked for."""

    _one_at_a_time = threading.RLock()

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal

    def entered(self, streams: Iterable[int]) -> AbstractContextManager[object]:
        return self._one_at_a_time

    def workspace(self, size: int) -> Workspace:
        return Workspace(size)

    def using(self, workspace: Workspace) -> AbstractContextManager[object]:
        return np.errstate(all="ignore")

    def upload(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def load(self, program: Any) -> Any:
        function = program.make()

        def kernel(*arguments: int) -> None:
            with np.errstate(all="ignore"):  # Each simulated thread has a setting of its own.
                function(*arguments)

        function = device(function)
        return cuda.jit(kernel)

    def launch(self, kernel: Any, blocks: int, threads: int, arguments: Sequence[int]) -> None:
        kernel[blocks, threads](*arguments)
