"""An operator keeps its last plan. No call may be able to tell."""

import sys
import weakref

import numpy as np
import pytest

import optimops
from tests.library.support import refused


def ones(size):
    return np.ones(size, np.float32)


def halve(weights, grads):
    optimops.multi_sgd_update(weights, grads, lrs=0.5, wds=0)


def test_a_call_keeps_no_array_alive():
    w = ones(3)
    references = [weakref.ref(w), weakref.ref(optimops.multi_sum_sq([w]))]
    del w
    assert [reference() for reference in references] == [None, None]


def test_neither_calls_nor_refusals_leak_references():
    w, g, rate = ones(3), ones(3), np.float64(0.5)
    before = [sys.getrefcount(it) for it in (w, g, rate)]
    for _ in range(3):
        optimops.multi_sgd_update([w], [g], lrs=rate, wds=0)
        for grads, wds in [([w], 0), ([g, g], 0), ([g, None], 0), ([g], "none")]:
            with pytest.raises((TypeError, ValueError)):
                optimops.multi_sgd_update([w], grads, lrs=rate, wds=wds)
    del grads
    assert [sys.getrefcount(it) for it in (w, g, rate)] == before


def test_the_same_arrays_are_refused_once_they_are_read_only():
    w, g = ones(3), ones(3)
    halve([w], [g])
    w.flags.writeable = False
    with refused(ValueError, "multi_sgd_update: weights[0] is written, but is read-only", [w]):
        halve([w], [g])


def test_a_call_from_within_a_call_of_the_same_operator():
    inner, outer = ones(5), ones(3)

    class Grads(list):
        def __iter__(self):
            halve([inner], [ones(5)])
            return super().__iter__()

    halve([outer], [ones(3)])
    halve([outer], Grads([ones(3)]))
    assert (inner.tolist(), outer.tolist()) == ([0.5] * 5, [0] * 3)


def test_any_run_of_good_and_bad_calls_on_views_of_one_buffer():
    rng, memory = np.random.default_rng(0), np.arange(16, dtype=np.float32)
    places = [slice(0, 4), slice(0, 8, 2), slice(0, 2), slice(8, 12), slice(8, 16, 2), slice(8, 10)]
    for _ in range(500):
        pairs = rng.choice(places, (rng.integers(1, 3), 2))
        weights, grads = ([memory[it] for it in column] for column in pairs.T)
        is_good = all(
            w.shape == g.shape
            and not any(np.may_share_memory(w, it) for it in weights + grads if it is not w)
            for w, g in zip(weights, grads, strict=True)
        )
        expected = memory.copy()
        if is_good:
            for w, g in pairs:
                expected[w] -= 0.5 * memory[g]
            halve(weights, grads)
        else:
            with pytest.raises(ValueError, match=r"has shape|overlaps"):
                halve(weights, grads)
        assert memory.tolist() == expected.tolist()
