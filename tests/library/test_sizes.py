"""Every element is updated exactly once, and nothing beside it."""

import numpy as np
import pytest

import optimops
from tests import cases
from tests.library.support import FLOATS, instruction_sets


def assert_halved_once(sizes, dtype="float32"):
    """The weights lie in one buffer, with one element between them that must stay as it is."""
    buffer = np.ones(sum(sizes) + len(sizes) + 1, cases.numpy_dtype(dtype))
    gaps = np.cumsum([0, *(size + 1 for size in sizes)])
    weights = [buffer[gap + 1 : gap + 1 + size] for gap, size in zip(gaps, sizes, strict=False)]
    optimops.multi_sgd_update(weights, [np.ones_like(w) for w in weights], lrs=0.5, wds=0)
    expected = np.full_like(buffer, 0.5)
    expected[gaps] = 1
    cases.assert_same_bits(buffer, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_size_at_any_aligned_address(dtype):
    for _ in instruction_sets(optimops):
        assert_halved_once(cases.SMALL_SIZES + cases.BOUNDARY_SIZES, dtype)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "sizes",
    [[5] * 61, [9] * 10_000, [4, 0], [0, 4], [0], [], [0, 0, 70_000, 0, 0, 4096, 0, 1, 0]],
    ids=["61", "10000", "4,0", "0,4", "0", "none", "empty among large"],
)
def test_any_number_of_tensors_some_of_them_empty(sizes, threads):
    optimops.set_num_threads(threads)
    assert_halved_once(sizes)


def test_each_of_many_entries_gets_its_own_parameter():
    weights = [np.zeros(7, np.float32) for _ in range(10_000)]
    optimops.multi_sgd_update(weights, [np.ones(7, np.float32)] * 10_000, lrs=range(10_000), wds=0)
    assert np.array(weights).tolist() == [[-entry] * 7 for entry in range(10_000)]
