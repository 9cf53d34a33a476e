"""Stochastic rounding, blocks and factors, in compiled kernels."""

from itertools import cycle

import numpy as np
import pytest
from cuda.bindings import driver as cu

import optimops
from opgen.kernel import stochastic
from opgen.kernel.order import CHUNK
from opgen.runtime import blocks
from tests.low_precision_calls import LowPrecisionCalls, far_apart

from .arrays import Array

pytestmark = pytest.mark.xdist_group("low precision")


@pytest.fixture(params=[(0,), (0, 1, 2)], ids=["aligned", "misaligned"])
def copies(device, request):
    offsets = cycle(request.param)
    return lambda values: device.array(values, next(offsets)), Array.numpy


class TestCompiled(LowPrecisionCalls):
    pass


def test_elements_past_2_to_the_32_get_other_random_bits(device, emulator, monkeypatch):
    start, size = 2**32 + CHUNK, 2**32 + CHUNK + 64
    if emulator:
        monkeypatch.setattr(emulator, "choose_blocks", lambda count: [count - 1])
    else:
        device.require(21 << 30)
    values, coded = (
        Array(device, device.allocate(length * dtype.itemsize), (length,), dtype)
        for length, dtype in [(size, np.dtype("float32")), (blocks.length(size), np.dtype("int8"))]
    )
    last, found = far_apart(64), np.empty(66, "int8")
    device.call(cu.cuMemcpyHtoD, values.address + 4 * start, last.ctypes.data, last.nbytes)

    optimops.encode_block8(values, blocks=coded, rounding=optimops.Stochastic(step=3))

    device.call(cu.cuMemcpyDtoH, found.ctypes.data, coded.address + start, 64)
    device.call(cu.cuMemcpyDtoH, found[64:].ctypes.data, coded.address + coded.shape[0] - 2, 2)
    noise = stochastic.noise(stochastic.entry_key(0, 0, 3), 1, np.arange(start, size))
    assert found.tolist() == blocks.encode(last, "int8", noise).tolist()
