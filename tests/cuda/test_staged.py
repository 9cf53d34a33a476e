"""Calls in stages, through the driver and on a stream of their own."""

from functools import partial

import pytest

from tests.staged_calls import StagedCalls, start

from .arrays import Array

pytestmark = pytest.mark.xdist_group("staged")


@pytest.fixture
def copies(device):
    return partial(device.array, stream=device.new_stream()), Array.numpy


class TestCompiled(StagedCalls):
    def test_the_host_waits_only_for_results(self, lists, emulator):
        if not emulator:
            pytest.skip("only the emulator counts the driver's calls")
        tensors = lists([3, 4])
        emulator.calls.clear()

        def waits():
            return sum(n for name, n in emulator.calls.items() if name.endswith("Synchronize"))

        call = start("adamw", tensors, steps=1, max_grad_norm=1)
        counts = [waits()]
        for index in range(3):
            call.run_step(index)
            call.put(1, 25)
            counts.append(waits())
        call.finish()
        assert [*counts, waits()] == [0, 1, 2, 2, 2]
