"""A bound call keeps its tensors alive, and looks at them afresh every time."""

import gc
import weakref
from copy import deepcopy

import numpy as np
import pytest

import optimops
from opgen.model.naming import PYTHON_FIELDS
from tests import cases
from tests.library.support import every_operator, ones, refused


class Subclass(np.ndarray):
    """Read attribute by attribute, where a plain array is read natively."""


@pytest.fixture(params=[np.ndarray, Subclass])
def new(request):
    def new(shape):
        array = request.param(shape, np.float32)
        array[...] = 1
        return array

    return new


@every_operator
def test_bound_calls_equal_plain_ones_as_the_parameters_change(library, op):
    actual = cases.build(op, [40, 3] if op.has_lists else [40])
    plain = deepcopy(actual)
    bound = getattr(library.bind, op.name)(**{t.name: actual[t.name] for t in op.tensors})
    for seed in range(6):
        drawn = cases.build(op, [0, 0] if op.has_lists else [0], seed=seed)
        params = {param.name: drawn[param.name] for param in op.params}
        params |= {switch.name: plain[switch.name] for switch in op.switches.values()}
        keywords = {PYTHON_FIELDS.spell(name): value for name, value in params.items()}
        if rounding := plain.get(cases.ROUNDING):
            keywords["rounding"] = library.Stochastic(**vars(rounding))
        bound(**keywords)
        cases.call(library, op, plain | params)
        cases.assert_same_tensors(op, actual, plain)


def test_a_parameter_left_out_returns_to_its_default():
    (w,) = ones(1)
    step = optimops.bind.multi_sgd_update([w], ones(1))
    step(lrs=1, wds=0, rescale_grad=4)
    step(lrs=1, wds=0)
    assert w.item() == -4


def test_bad_tensors_are_refused_when_they_are_bound():
    with refused(ValueError, "multi_sgd_update: grads has length 0, but weights has length 1"):
        optimops.bind.multi_sgd_update(ones(1), [])


def test_the_tensors_live_exactly_as_long_as_the_bound_call(new):
    tensors = [new(3)]
    alive = weakref.ref(tensors[0])
    total = optimops.bind.multi_sum_sq(tensors)
    tensors.clear()
    gc.collect()
    assert total().tolist() == [3]
    del total
    assert alive() is None


def test_each_call_returns_an_output_of_its_own():
    (x,) = ones(2)
    total = optimops.bind.multi_sum_sq([x])
    first = total()
    x *= 3
    assert (total().tolist(), first.tolist()) == ([18], [2])


def test_it_follows_arrays_that_are_resized(new):
    w, g = new(2), new(2)
    step = optimops.bind.multi_sgd_update([w], [g])
    for array in (w, g):
        array.resize(100_000, refcheck=False)
        array[...] = 1
    step(lrs=0.5, wds=0)
    assert set(w.tolist()) == {0.5}


def test_it_refuses_for_as_long_as_the_shapes_differ(new):
    w = new(6)
    step = optimops.bind.multi_sgd_update([w], [new(6)])
    w.resize((2, 3), refcheck=False)
    message = "multi_sgd_update: grads[0] has shape (6,), but weights[0] has shape (2, 3)"
    for _ in range(2):
        with refused(ValueError, message, [w]):
            step(lrs=0.5, wds=0)
    w.resize(6, refcheck=False)
    step(lrs=0.5, wds=0)
    assert w.tolist() == [0.5] * 6


def test_it_refuses_for_as_long_as_an_array_is_read_only(new):
    w = new(2)
    step = optimops.bind.multi_sgd_update([w], [new(2)])
    w.flags.writeable = False
    for _ in range(2):
        with refused(ValueError, "multi_sgd_update: weights[0] is written, but is read-only", [w]):
            step(lrs=0.5, wds=0)
    w.flags.writeable = True
    step(lrs=0.5, wds=0)
    assert w.tolist() == [0.5] * 2


def test_it_works_after_a_parameter_was_refused():
    (w,) = ones(1)
    step = optimops.bind.multi_sgd_update([w], ones(1))
    with refused(ValueError, "multi_sgd_update: lrs is -1.0, but must be at least 0.0", [w]):
        step(lrs=-1, wds=0)
    step(lrs=0.5, wds=0)
    assert w.item() == 0.5
