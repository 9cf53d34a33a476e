"""The NumPy evaluation of kernels with axes, against formulas in float64 and the manual's order."""

import numpy as np
import pytest

from opgen.commands.verification.cases import build
from opgen.commands.verification.comparison import evaluated

from .support import OPERATORS


def result(name, sizes, **given):
    op = OPERATORS[name]
    arguments = build(op, [sizes])
    for tensor in op.tensors:
        if tensor.optional:
            shape = arguments["x"].shape
            shapes = {"dx": shape, "means": (*shape[:-1], 1)}
            arguments[tensor.name] = np.ones(shapes.get(tensor.name, shape[-1:]), "float32")
    return arguments | given, evaluated(op, arguments | given)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-5)


def test_layer_norm_normalises_each_row():
    before, after = result("layer_norm", (6, 70), eps=1e-5)
    x = before["x"].astype(float)
    unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    close(after["y"], unit * before["weight"] + before["bias"])
    close(after["means"], x.mean(-1, keepdims=True))


def test_batch_norm_reduces_the_axes_on_both_sides():
    before, after = result("batch_norm", (5, 3, 8))
    x, running = before["x"].astype(float), before["running"]
    mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    close(after["y"], (x - running[:, None, None]) / np.sqrt(variance + 1e-5)[:, None, None])
    close(after["running"], 0.9 * running + 0.1 * mean)
    close(after["moved"], np.abs(mean - running).max())


def in_order(values, lanes, chunk):
    """The manual's order, one addition at a time."""
    results = []
    for start in range(0, len(values), chunk):
        sums = [np.float32(0)] * lanes
        for position, value in enumerate(values[start : start + chunk]):
            sums[position % lanes] += value
        while len(sums) > 1:
            sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=True)]
        results += sums
    return results[0] if len(results) == 1 else in_order(results, lanes, chunk)


@pytest.mark.parametrize("size", [1, 31, 33, 100, 1025, 2500])
def test_the_order_is_the_manuals(size):
    before, after = result("sums", (size, 1, 1))
    assert after["over_a"].item() == in_order(before["x"].ravel(), lanes=1, chunk=32)
    before, after = result("sums", (1, 1, size))
    assert after["over_c"].item() == in_order(before["x"].ravel(), lanes=64, chunk=1024)


def test_several_axes_are_reduced_from_the_last_to_the_first():
    before, after = result("sums", (3, 40, 70))
    planes = [in_order([in_order(row, 64, 1024) for row in it], 1, 32) for it in before["x"]]
    assert after["overall"].item() == in_order(planes, 1, 32)
