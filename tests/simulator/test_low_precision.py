"""Stochastic rounding, blocks and factors, on the simulator."""

import pytest
from numba import cuda

from opgen.kernel.order import LANES
from tests.low_precision_calls import LowPrecisionCalls


@pytest.fixture
def copies():
    return cuda.to_device, lambda array: array.copy_to_host()


class TestSimulated(LowPrecisionCalls):
    SIZES = (0, LANES + 35)
    DATA = ("special",)
