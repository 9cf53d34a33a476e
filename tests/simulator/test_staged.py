"""Calls in stages, on the simulator."""

import pytest
from numba import cuda

from tests.staged_calls import StagedCalls


@pytest.fixture
def copies():
    return cuda.to_device, lambda array: array.copy_to_host()


class TestSimulated(StagedCalls):
    pass
