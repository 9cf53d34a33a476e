"""Strides change where the values are, and nothing else but the order of a reduction."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import optimops
from opgen.kernel.evaluate import evaluate
from opgen.model.graph import PER_ELEMENT, PER_ENTRY
from tests import cases
from tests.cases import assert_same_bits
from tests.library.support import FLOATS, every_operator

SHAPE = (3, 5, 18, 19)
LAYOUTS = {
    "contiguous": ((0, 1, 2, 3), (1, 1, 1, 1)),
    "channels_last": ((0, 2, 3, 1), (1, 1, 1, 1)),
    "transposed": ((3, 2, 1, 0), (1, 1, 1, 1)),
    "every_other": ((0, 1, 2, 3), (2, 1, 1, 2)),
    "reversed": ((0, 1, 2, 3), (-1, -1, -1, -1)),
}


def laid_out(values, order, steps):
    """A view that holds `values`, with its axes in memory in `order`. Its gaps hold 7."""
    if values.itemsize == 1:  # 8-bit blocks have one layout.
        return values
    lengths = [values.shape[axis] * abs(steps[axis]) for axis in order]
    buffer = np.full(lengths, 7, values.dtype)
    view = buffer.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]
    view[...] = values
    return view


def assert_steps_like_numpy(shape, dtype, weight_layout, grad_layout):
    random = np.random.default_rng(0)
    w, g = (random.integers(-50, 50, shape).astype(cases.numpy_dtype(dtype)) for _ in "wg")
    weight, expected = laid_out(w, *weight_layout), laid_out(w - g - g, *weight_layout)
    optimops.multi_sgd_update([weight], [laid_out(g, *grad_layout)], lrs=2, wds=0)
    assert_same_bits(weight.base, expected.base)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("weight", LAYOUTS)
def test_any_two_layouts_give_numpys_value_and_leave_the_gaps(weight, dtype):
    for grad in LAYOUTS.values():
        assert_steps_like_numpy(SHAPE, dtype, LAYOUTS[weight], grad)


@settings(max_examples=150)
@given(st.lists(st.integers(0, 7), min_size=1, max_size=5), st.sampled_from(FLOATS), st.data())
def test_random_shapes_and_layouts(shape, dtype, data):
    steps = st.tuples(*[st.sampled_from([1, 1, -1, 2, -3])] * len(shape))
    layout = st.tuples(st.permutations(range(len(shape))), steps)
    assert_steps_like_numpy(shape, dtype, data.draw(layout), data.draw(layout))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_strided_tensor_at_an_odd_address(dtype):
    buffer = cases.misaligned(np.ones((3, 300), cases.numpy_dtype(dtype)))
    optimops.multi_sgd_update([buffer[::-1, ::2]], [np.ones_like(buffer[:, ::2])], lrs=3, wds=0)
    assert buffer.tolist() == [[-2, 1] * 150] * 3


def test_threads_start_in_the_middle_of_strided_tensors():
    optimops.set_num_threads(3)
    assert_steps_like_numpy(
        (7, 11, 31, 37), "float16", LAYOUTS["every_other"], LAYOUTS["transposed"]
    )


@every_operator
@pytest.mark.parametrize("first", range(len(LAYOUTS)), ids=list(LAYOUTS))
def test_strided_tensors_give_the_evaluators_bits(library, op, first):
    def arguments():
        built = cases.build(op, [SHAPE] * (2 if op.has_lists else 1), op.combinations[-1])
        for column, tensor in enumerate(op.tensors):
            layout = list(LAYOUTS.values())[(first + column) % len(LAYOUTS)]
            value = built[tensor.name]
            if value is None:
                continue
            if tensor.is_list:
                built[tensor.name] = [laid_out(array, *layout) for array in value]
            elif op.axes(tensor) == PER_ELEMENT:
                built[tensor.name] = laid_out(value, *layout)
            elif op.axes(tensor) == PER_ENTRY:
                built[tensor.name] = laid_out(value, (0,), (-2,))
        return built

    actual, expected = arguments(), arguments()
    cases.call(library, op, actual)
    evaluate(op, expected, expected.get(cases.ROUNDING))
    cases.assert_same_tensors(op, actual, expected)


@pytest.mark.parametrize("shape", [(), (4,), (3, 1)], ids=str)
def test_inputs_may_be_broadcast(shape):
    grad = np.broadcast_to(np.arange(1.0, 1 + np.prod(shape)).reshape(shape), (3, 4))
    weight = np.zeros((3, 4))
    optimops.multi_sgd_update([weight], [grad], lrs=1, wds=0)
    assert_same_bits(weight, -grad)
    assert optimops.multi_sum_sq([grad]).tolist() == [(grad * grad).sum()]


def test_a_reduction_follows_memory_order():
    x = np.random.default_rng(0).normal(size=(90, 70)).astype(np.float32)
    plain, view, copy = optimops.multi_sum_sq([x, x.T, x.T.copy()], out=np.empty(3))
    assert plain == view != copy


@pytest.mark.parametrize("stride", [0, 3, -8, 2**40])
def test_the_stride_of_an_axis_of_size_one_does_not_count(stride):
    buffer = np.ones(4, np.float32)
    weight = np.lib.stride_tricks.as_strided(buffer, (1, 4), (stride, 4))
    optimops.multi_sgd_update([weight], [np.ones((1, 4), np.float32)], lrs=0.5, wds=0)
    assert buffer.tolist() == [0.5] * 4


def test_as_many_axes_as_numpy_1_allows():
    shape = (2, 3) + (1,) * 29 + (2,)
    weights = [np.ones(shape) for _ in range(20)]
    grad = np.arange(12.0).reshape(shape[::-1]).T
    optimops.multi_sgd_update(weights, [grad] * 20, lrs=1, wds=0)
    for weight in weights:
        assert_same_bits(weight, 1 - grad)
