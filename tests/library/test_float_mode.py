"""The calling thread's floating-point mode changes no result, and is left as it was."""

import ctypes
from contextlib import contextmanager

import numpy as np
import pytest

import optimops
from tests import cases
from tests.library.support import CC, PROGRAMS, every_operator, refused, run


@pytest.fixture(scope="module")
def modes(tmp_path_factory):
    path = tmp_path_factory.mktemp("modes") / "float_mode.so"
    run(*CC, "-shared", "-fPIC", PROGRAMS / "float_mode.c", "-o", path, "-lm")
    return ctypes.CDLL(str(path))


@pytest.fixture(params=["flush_to_zero", "round_up", "round_toward_zero"])
def in_another_mode(request, modes):
    @contextmanager
    def in_another_mode():
        default = modes.control()
        getattr(modes, request.param)()
        try:
            chosen = modes.control()
            assert chosen != default
            yield
            assert modes.control() == chosen
        finally:
            modes.reset()

    return in_another_mode


@every_operator
def test_results_are_those_of_the_default_mode(library, op, in_another_mode):
    library.set_num_threads(2)
    for size, data in [(300, "ordinary"), (300, "tiny"), (66_000, "tiny")]:
        arguments = cases.build(op, [size], data=data)
        expected = cases.evaluated(op, arguments)
        with in_another_mode():
            cases.call(library, op, arguments)
        cases.assert_same_tensors(op, arguments, expected)


@pytest.mark.parametrize("value", [0.1, 0.7, 1e-40, 2**24 + 1, np.float32(1e-40)], ids=repr)
def test_a_float_parameter_is_rounded_to_nearest(probe, in_another_mode, value):
    out = np.zeros(1)
    with in_another_mode():
        probe.echo(out, which="f32", f32=value)
    assert out.item() == float(np.float32(value))


@pytest.mark.parametrize(
    ("eps", "kind", "predicate"),
    [
        (-0.1, ValueError, "is -0.1, but must be at least 0.0"),
        (-5e-324, ValueError, "is -5e-324, but must be at least 0.0"),
        (None, TypeError, "is None, but must be a number"),
    ],
)
def test_a_refusal_is_the_same_and_restores_the_mode_too(in_another_mode, eps, kind, predicate):
    with in_another_mode(), refused(kind, f"adamw: eps {predicate}"):
        optimops.adamw([], [], [], [], steps=1, eps=eps)
