"""Indices past 32 bits.

Inputs are pages that were never written, which take no memory. The largest output takes 8 GiB.
"""

import mmap

import ml_dtypes
import numpy as np
import pytest

import optimops
from opgen.kernel import stochastic


def untouched_zeros(size):
    memory = mmap.mmap(-1, 2 * size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)  # Small pages would take millions of faults.
    return np.frombuffer(memory, np.float16)


def marks(size):
    """Indices at both ends and around each power of two that a narrower index would wrap at."""
    around = [edge + step for edge in (2**30, 2**31, 2**32) for step in (-1, 0, 1)]
    return [0, *(index for index in around if index < size), size - 1]


def assert_zero_but_at(array, indices, values):
    assert array[indices].tolist() == values.tolist()
    assert np.count_nonzero(array.view(np.uint16)) == len(indices)


@pytest.mark.exhaustive
def test_multi_lars_on_more_than_2_to_the_32_elements():
    size = 2**32 + 4099
    at = marks(size)
    lrs, sums = untouched_zeros(size), untouched_zeros(size)
    values = np.arange(1, len(at) + 1)
    lrs[at], sums[at] = values, 4
    # lr * 5 * 2 / (2 + 4 * 2 + 10) is half of lr.
    optimops.multi_lars(lrs, sums, sums, sums, eta=5, eps=10, out=lrs)
    assert_zero_but_at(lrs, at, values / 2)


def test_multi_sgd_update_on_more_than_2_to_the_32_elements():
    size = 2**32 + 4099
    at = marks(size)
    weight, grad, after = untouched_zeros(size), untouched_zeros(size), np.ones(3, np.float16)
    values = np.arange(1, len(at) + 1)
    weight[at], grad[at] = 100, values
    optimops.multi_sgd_update([weight, after], [grad, after.copy()], lrs=(2, 0.5), wds=0)
    assert_zero_but_at(weight, at, 100 - 2 * values)
    assert after.tolist() == [0.5] * 3


@pytest.mark.exhaustive
def test_the_random_bits_of_more_than_2_to_the_32_elements():
    size = 2**32 + 4099
    at = np.add.outer([0, 2**31 - 32, 2**32 - 32, size - 64], np.arange(64)).reshape(-1)
    weight, grad = (untouched_zeros(size).view(ml_dtypes.bfloat16) for _ in range(2))
    weight[at], grad[at] = 1, -(2.0**-8)
    rounding = optimops.Stochastic(step=3)
    optimops.multi_sgd_update([weight], [grad], lrs=1, wds=0, rounding=rounding)
    # The sum lies halfway between two values, so the highest random bit decides.
    noise = stochastic.noise(stochastic.entry_key(0, 0, 3), 0, at)
    assert weight[at].tolist() == (1 + 2.0**-7 * (noise >> 15)).tolist()


def test_multi_sum_sq_on_more_than_2_to_the_32_elements():
    size = 2**32 + 4099
    at = marks(size)
    x = untouched_zeros(size)
    x[at] = 2.0 ** np.arange(len(at))
    squares = sum(4**power for power in range(len(at)))
    strided = x[:: 2**31]
    assert optimops.multi_sum_sq([x, strided]).tolist() == [squares, 1 + 4**5 + 4**8]
