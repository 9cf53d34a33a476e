"""optimops against results recorded from MXNet and torch by the scripts in expected/."""

import json
from pathlib import Path

import numpy as np
import pytest

import optimops

EXPECTED = Path(__file__).with_name("expected")
FLOAT32_EPS = float(np.finfo(np.float32).eps)


def recorded(package, op):
    cases = json.loads((EXPECTED / f"{package}.json").read_text(encoding="utf-8"))["cases"]
    chosen = {name: case for name, case in cases.items() if name.startswith(f"{op}/")}
    # pytest would quietly skip a test that has no cases.
    assert chosen, f"{package}.json has no case for {op}"
    return pytest.mark.parametrize("case", list(chosen.values()), ids=list(chosen))


def arrays(lists, dtype="float32"):
    return [np.array(values, dtype) for values in lists]


def assert_same_bits(actual, expected):
    for got, want in zip(actual, arrays(expected), strict=True):
        np.testing.assert_array_equal(got.view(np.uint32), want.view(np.uint32), strict=True)


def assert_close(actual, expected, tolerance, dtype="float32"):
    """Relative to each tensor's largest value: an element near zero is mostly cancellation."""
    for got, want in zip(actual, arrays(expected, dtype), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


@recorded("mxnet", "multi_sgd_update")
def test_multi_sgd_update_has_the_bits_of_mxnet(case):
    weights, grads = arrays(case["inputs"]["weights"]), arrays(case["inputs"]["grads"])
    optimops.multi_sgd_update(weights, grads, **case["params"])
    assert_same_bits(weights, case["outputs"]["weights"])


@recorded("mxnet", "multi_lars")
def test_multi_lars_has_the_bits_of_mxnet(case):
    tensors = {name: np.array(values, np.float32) for name, values in case["inputs"].items()}
    out = optimops.multi_lars(**tensors, **case["params"])
    assert_same_bits([out], [case["outputs"]["out"]])


@recorded("mxnet", "multi_sum_sq")
def test_multi_sum_sq_equals_mxnet_to_rounding(case):
    out = optimops.multi_sum_sq(arrays(case["inputs"]["tensors"]))
    assert out.dtype == np.float32
    np.testing.assert_allclose(out, case["outputs"]["out"], rtol=8 * FLOAT32_EPS, atol=0)


def check_momentum_steps(case, op, params):
    weights, moms = arrays(case["inputs"]["weights"]), arrays(case["inputs"]["moms"])
    for grads in case["inputs"]["grads_by_step"]:
        op(weights, arrays(grads), moms, **params)
    assert_close(weights, case["outputs"]["weights"], 4 * FLOAT32_EPS)
    assert_close(moms, case["outputs"]["moms"], 4 * FLOAT32_EPS)


@recorded("mxnet", "multi_sgd_mom_update")
def test_multi_sgd_mom_update_equals_mxnet_to_rounding(case):
    check_momentum_steps(case, optimops.multi_sgd_mom_update, case["params"])


@recorded("mxnet", "preloaded_multi_sgd_mom_update")
def test_preloaded_multi_sgd_mom_update_equals_mxnet_to_rounding(case):
    rates = {name: np.array(case["params"][name], np.float32) for name in ["lrs", "wds"]}
    check_momentum_steps(case, optimops.preloaded_multi_sgd_mom_update, case["params"] | rates)


@recorded("torch", "adamw")
def test_adamw_follows_torch_for_100_steps(case):
    dtype = case["dtype"]
    weights = arrays(case["inputs"]["weights"], dtype)
    tapes = arrays(case["inputs"]["tapes"], dtype)
    exp_avgs = [np.zeros_like(weight) for weight in weights]
    exp_avg_sqs = [np.zeros_like(weight) for weight in weights]

    for step in range(case["steps"]):
        grads = [
            tape[step : step + weight.size].reshape(weight.shape)
            for tape, weight in zip(tapes, weights, strict=True)
        ]
        # Weights join in order, so those that have started are the first few.
        counts = [step - first + 1 for first in case["first_steps"] if step >= first]
        started = [tensors[: len(counts)] for tensors in (weights, grads, exp_avgs, exp_avg_sqs)]
        optimops.adamw(*started, steps=counts, **case["params"])

    tolerance = {"float32": 1e-5, "float64": 1e-12}[dtype]
    assert_close(weights, case["outputs"]["weights"], tolerance, dtype)
    assert_close(exp_avgs, case["outputs"]["exp_avgs"], tolerance, dtype)
    assert_close(exp_avg_sqs, case["outputs"]["exp_avg_sqs"], tolerance, dtype)
