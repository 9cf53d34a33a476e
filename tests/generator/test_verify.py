"""`opgen verify` passes a right library, and catches and boils down each kind of wrong one."""

import io
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from tqdm import tqdm

import opgen
from opgen.commands.verification import backends, run
from opgen.commands.verification.backends import Backend
from opgen.commands.verification.cases import ROUNDING
from opgen.commands.verification.comparison import evaluated
from opgen.kernel.order import CHUNK

from .support import TENSOR, WITH_BLOCKS, outcome, python, read, write

LISTS = """\
op: f
dtypes: {T: [float32, bfloat16]}
tensors:
  ws: {type: list<tensor<T>>, access: inout, each: w}
params:
  ks: {type: tuple<double>, each: k, above: 100, below: 100.5}
  n: {type: int, min: 3, max: 4}
kernel: w = w * k + n
"""
EVERY_KIND = """\
op: grow
tensors: {x: tensor<float32>, y: {type: tensor<float32>, access: out}}
kernel: y = exp(x) - 1
differentiable: true
---
op: mine
---
op: norm
tensors:
  xs: {type: list<tensor<float16>>, each: x}
  scale: tensor<float64>
  norms: {type: tensor<float32>, access: out, each: norm}
kernel: norm = scale * sqrt(sum(x * x))
---
op: pack
tensors: {x: tensor<float32>, y: {type: tensor<block8>, access: out}}
kernel: y = x
"""


def verify(spec, sabotage, seed=0):
    """The failures of a back end that computes rightly, and then lets `sabotage` at the result."""

    def run_it(op, arguments):
        result = evaluated(op, arguments)
        with np.errstate(all="ignore"):
            sabotage(arguments, result)
        return result

    return run.verify(read(spec).operators[0], [Backend("mock", run_it)], seed)


def tried(seed):
    calls = []
    assert verify(LISTS, lambda arguments, _: calls.append(arguments), seed) == []
    return calls


def test_a_right_library_passes_on_every_back_end():
    write("specs", f=EVERY_KIND)
    status, stdout, stderr = python("-m", "opgen", "verify", "--seed", 7, NUMBA_ENABLE_CUDASIM="1")
    heading, *lines = stdout.splitlines()
    assert (status, stderr) == (0, "Building ops\n")
    flags = Path("/proc/cpuinfo").read_text().split()
    wide = "C (avx2), " * ("avx2" in flags) + "C (avx512), " * ("avx512vl" in flags)
    assert heading == f"Seed 7, on C (baseline), {wide}CUDA (simulator)"
    assert lines == [
        "grow: ok, 1 dtype combination",
        "grow: gradients agree with finite differences",
        "grow_backward: ok, 1 dtype combination",
        "mine: hand-written, so not compared",
        "norm: ok, 1 dtype combination",
        "pack: ok, 1 dtype combination",
    ]


def test_a_miscompiled_library_fails_on_every_back_end(monkeypatch):
    wrong = opgen.load(write("wrong", f=TENSOR + "kernel: x = 1 if x == 2 else x"))
    monkeypatch.setattr("opgen.cli.load", lambda specs: wrong)
    monkeypatch.setitem(os.environ, "NUMBA_ENABLE_CUDASIM", "1")
    write("specs", f=TENSOR + "kernel: x *= 1")
    status, stdout, _ = outcome("verify")
    names = [backend.name for backend in backends.available(wrong)]
    assert (status, names[0], names[-1]) == (1, "C (baseline)", "CUDA (simulator)")
    assert stdout.partition("\n")[2] == "f: FAILED\n" + "".join(
        f"f on {name}: x[0] is 1.0, but should be 2.0, with\n  x = float32[2.0]\n" for name in names
    )


def test_the_calls_cover_dtypes_boundaries_and_special_values_within_bounds():
    calls = tried(0)
    for dtype in ("float32", "bfloat16"):
        arrays = [w for call in calls for w in call["ws"] if w.dtype.name == dtype]
        assert {0, 1, 7, 8, 9, 511, 512, 513, 4095, 4096, 4097} <= {w.size for w in arrays}
        assert max(w.size for w in arrays) > 65_536  # Where threads begin.
        values = {repr(value) for w in arrays for value in w.astype(float).tolist()}
        assert {"nan", "inf", "-inf", "0.0", "-0.0", repr(2.0**-126)} <= values
    assert any(len({w.dtype for w in call["ws"]}) == 2 for call in calls)
    assert all(100 < k < 100.5 for call in calls for k in call["ks"])
    assert {call["n"] for call in calls} == {3, 4}


def test_the_seed_decides_the_calls():
    first, again, other = (
        [(call["ks"], [w.tobytes() for w in call["ws"]]) for call in tried(seed)]
        for seed in (1, 1, 2)
    )
    assert first == again
    assert not any(call in first for call in other)


def test_a_fault_past_a_chunk_shrinks_to_one_entry_that_just_crosses_it():
    def skip_the_second_chunk(arguments, result):
        for before, after in zip(arguments["ws"], result["ws"], strict=True):
            after[CHUNK:] = before[CHUNK:]

    (failure,) = verify(LISTS, skip_the_second_chunk)
    (w,), (_,) = failure.arguments["ws"], failure.arguments["ks"]
    assert str(failure).startswith(f"f on mock: ws[0][4096] is {float(w[4096])!r}, but should be")
    assert f"... 4,097 in all, [4096] is {float(w[4096])!r}]]\n" in str(failure)


def test_a_fault_in_one_dtype_and_the_sign_of_zero_is_found():
    def lose_the_sign(_, result):
        for w in result["ws"]:
            w[(w == 0) & (w.itemsize == 2)] = 0

    (failure,) = verify(LISTS.replace("w * k + n", "w * 1"), lose_the_sign)
    assert str(failure).startswith(
        "f on mock: ws[0][0] is 0.0, but should be -0.0, with\n  ws = [bfloat16[-0.0]]\n"
    )


def test_a_fault_in_stochastic_rounding_is_found_and_shown_with_its_seed():
    (op,) = read(LISTS).operators

    def round_to_nearest(arguments, result):
        result |= evaluated(op, arguments | {ROUNDING: None})

    (failure,) = verify(LISTS, round_to_nearest)
    assert [w.size for w in failure.arguments["ws"]][-1] <= 3
    assert str(failure).splitlines()[-1].startswith("  rounding = Stochastic(step=")


def test_a_fault_in_blocks_shrinks_to_a_valid_call():
    def spoil_the_second_scale(_, result):
        for m in result["ms"]:
            m[-1:] += m.dtype == np.int8 and m.size > 33

    (failure,) = verify(WITH_BLOCKS, spoil_the_second_scale)
    assert [it.size for name in ("ws", "ms") for it in failure.arguments[name]] == [33, 66]
    assert str(failure).startswith("f on mock: ms[0][65] is ")


def test_a_fault_along_axes_shrinks_each_axis_and_is_shown_with_the_shapes():
    spec = """\
op: f
tensors:
  xs: {type: list<tensor<float32>>, shape: [a, ..., n], each: x}
  ys: {type: list<tensor<float32>>, shape: [a, n], access: out, each: y}
kernel: y = sum(x, ...)
"""

    def spoil_a_corner(_, result):
        for y in result["ys"]:
            y[1:, 2:] = 7

    (failure,) = verify(spec, spoil_a_corner)
    assert [x.size for x in failure.arguments["xs"]] == [2 * 1 * 3]
    assert str(failure).startswith("f on mock: ys[0][1, 2] is 7.0, but should be ")
    assert str(failure).endswith("] of shape (2, 3)]")


def test_gradients_of_another_dtype_are_tried():
    def mind_them(arguments, _):
        assert arguments["ws"][0].dtype == arguments["gs"][0].dtype

    (failure,) = verify(WITH_BLOCKS, mind_them)
    assert {failure.arguments[it][0].dtype.name for it in ("ws", "gs")} == {"float32", "bfloat16"}


def test_a_write_to_an_input_is_found():
    (failure,) = verify(EVERY_KIND, lambda _, result: result["x"].fill(77))
    assert str(failure).startswith("grow on mock: x[0] is 77.0, but should be ")


@pytest.mark.parametrize("code", ["sqrt(x)", "exp(x)"])
def test_one_unit_in_the_last_place_is_a_failure(code):
    def nudge(_, result):
        x = result["x"]
        x.view(np.int32)[(x > 0.1) & (x < 100)] += 1

    assert len(verify(f"{TENSOR}kernel: x = {code}", nudge)) == 1


def test_a_back_end_that_raises_is_a_failure_with_its_text():
    def refuse(arguments, _):
        if arguments["x"].size >= 3:
            raise RuntimeError("no room")

    (failure,) = verify(TENSOR + "kernel: x *= 1", refuse)
    assert str(failure).startswith("f on mock: the call raises RuntimeError('no room'), with\n")
    assert failure.arguments["x"].size == 3


def test_a_terminal_sees_progress(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    at_once = partial(tqdm, file=(terminal := Terminal()), mininterval=0)
    monkeypatch.setattr(
        "opgen.diagnostics.progress.tqdm", lambda *a, **k: at_once(*a, **k | {"delay": 0})
    )
    tried(0)
    assert "Verifying f:  50%" in terminal.getvalue()
