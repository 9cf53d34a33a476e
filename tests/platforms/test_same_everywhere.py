"""On each platform: the signatures of `opgen dump`, the bits of NumPy, and literal messages."""

import sys

import numpy as np
import pytest

from tests import cases
from tests.platforms.support import without_optional_tensors
from tests.platforms.toolchains import run


@pytest.fixture(scope="session")
def dump(everything):
    return run(sys.executable, "-m", "opgen", "dump", "--specs", everything.specs, encoding="utf-8")


def test_the_signatures_are_those_of_opgen_dump(driver, dump):
    signatures = driver.run().report["signature"]
    assert "\n\n".join(signatures) + "\n" == dump
    assert "lrs: tuple<float>" in dump


def test_the_best_instruction_set_is_found_and_no_other_is_accepted(driver):
    report = driver.run(instruction_set="avx1024").report
    assert report["instruction set"] == [driver.instruction_sets[-1]]
    assert report["refusal"] == [
        "set_instruction_set: 'avx1024' is not available here; choose from "
        + ", ".join(driver.instruction_sets)
    ]


def test_every_operator_and_dtype_with_each_instruction_set(driver):
    for name in driver.instruction_sets:
        report = driver.check(driver.source.small_calls, instruction_set=name)
        assert report["instruction set"] == [name]
        assert (report["subnormals"], report["rounding"]) == (["kept"], ["nearest"])


def test_every_operator_on_several_threads(driver):
    report = driver.check(driver.source.threaded_calls, threads=3)
    assert report["threads"] == ["3"]


@pytest.mark.parametrize("mode", ["flush up", "down"])
def test_the_callers_float_mode_changes_nothing_and_is_restored(driver, mode):
    report = driver.check(driver.source.mode_calls, mode=mode, threads=2)
    flushes = "flush" in mode and driver.platform.can_flush
    assert report["subnormals"] == ["flushed" if flushes else "kept"]
    assert report["rounding"] == [mode.split()[-1]]


def test_hand_written_code_gets_its_optional_tensors_and_the_default_float_mode(driver):
    op, x = driver.source["divide"], np.float32([1, -1, 1e-38, 1e-44])
    full = {"x": x, "divisor": np.array(7, np.float32), "copies": [np.zeros_like(x)]}
    calls = [(op, arguments) for arguments in (full, *without_optional_tensors(op, full))]
    outcome = driver.run(calls, mode="flush up")
    assert outcome.report["mode"] == ["restored"] * 4
    for after, divisor in zip(outcome.arguments, [7, 3, 7, 3], strict=True):
        cases.assert_same_bits(after["x"], x / np.float32(divisor))
    for after in outcome.arguments[:2]:
        cases.assert_same_bits(after["copies"][0], after["x"])


def test_hand_written_code_fails_with_the_same_messages(driver):
    x = np.ones((2, 3), np.float32)
    calls = [
        (driver.source["divide"], {"x": x, "divisor": np.array(-1e-5, np.float32)}),
        (driver.source["unwritten"], {"matrix": x, "out": x.copy()}),
    ]
    report = driver.run(calls).report
    assert report["status"] == ["1", "4"]
    assert report["message"] == [
        "divide: -1e-05 for 6 elements of 4 bytes",
        "unwritten: not implemented for cpu; 'opgen stub' writes a function to start from",
    ]


def bad_calls(source):
    """Calls, each with its status and message. The numbers are where C libraries differ."""
    sgd, adamw = source["multi_sgd_update"], source["adamw"]
    w, g = np.ones((2, 3), np.float32), np.ones((2, 3), np.float32)
    good = {
        sgd.name: {"weights": [w], "grads": [g], "lrs": [0.5], "wds": [0]},
        adamw.name: cases.build(adamw, [3]),
    }
    negative = "but must be at least 0.0"
    # fmt: off
    rows = [
        (sgd, {"grads": []}, 1, "grads has length 0, but weights has length 1"),
        (sgd, {"grads": [g.T]}, 1, "grads[0] has shape (3, 2), but weights[0] has shape (2, 3)"),
        (sgd, {"grads": [w]}, 1, "weights[0] is written, but overlaps grads[0] in memory"),
        (sgd, {"weights": [np.broadcast_to(w[0], (2, 3))]}, 1,
         "weights[0] is written, but its elements overlap in memory"),
        (sgd, {"grads": [g.astype(np.float16)]}, 2,
         "grads[0] has dtype float16, but must have dtype float32 "
         "when weights[0] has dtype float32"),
        (sgd, {"lrs": [1, 2]}, 1, "lrs has length 2, but must have length 1, one value per entry"),
        (sgd, {"lrs": [-0.1]}, 1, f"lrs[0] is -0.1, {negative}"),
        (sgd, {"lrs": [-1e-45]}, 1, f"lrs[0] is -1e-45, {negative}"),
        (sgd, {"lrs": [-3.4028234e38]}, 1, f"lrs[0] is -3.4028235e+38, {negative}"),
        (sgd, {"lrs": [-np.inf]}, 1, f"lrs[0] is -inf, {negative}"),
        (sgd, {"rescale_grad": np.nan}, 1, "rescale_grad is NaN, but must be a number"),
        (adamw, {"steps": [-(2**63)]}, 1,
         "steps[0] is -9223372036854775808, but must be at least 1"),
        (adamw, {"betas": [0.5, 1]}, 1, "betas[1] is 1.0, but must be below 1.0"),
    ]
    # fmt: on
    awkward = [5e-324, 2.0**-1022, 1e-5, 1 / 3, 0.1 + 0.2, 2.0**-24, 1e15, 1e16, 1e23, 2.0**1023]
    rows += [(adamw, {"eps": -x}, 1, f"eps is {-x!r}, {negative}") for x in awkward]
    return [
        ((op, good[op.name] | change), str(status), f"{op.name}: {message}")
        for op, change, status, message in rows
    ]


@pytest.mark.parametrize("mode", ["", "flush up"], ids=["default", "flush up"])
def test_bad_calls_give_the_same_messages_and_write_nothing(driver, mode):
    calls, statuses, messages = map(list, zip(*bad_calls(driver.source), strict=True))
    outcome = driver.run(calls, mode=mode)
    assert outcome.report["message"] == messages
    assert outcome.report["status"] == statuses
    assert outcome.report["mode"] == ["restored"] * len(calls)
    for (op, before), after in zip(calls, outcome.arguments, strict=True):
        cases.assert_same_tensors(op, after, before)
