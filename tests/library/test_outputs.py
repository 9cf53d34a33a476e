"""`out` tensors are allocated like the inputs and returned, unless passed."""

import numpy as np
import pytest

import optimops
from tests.cases import assert_same_bits
from tests.library.support import FLOATS, ones, refused


@pytest.mark.parametrize("dtype", FLOATS)
def test_an_output_has_the_shape_dtype_and_layout_of_the_inputs(dtype):
    inputs = [array.T for array in ones(*[(2, 3)] * 4, dtype=dtype)]
    out = optimops.multi_lars(*inputs, eta=1, eps=2)
    assert_same_bits(out, np.full_like(inputs[0], 0.25))
    assert out.strides == inputs[0].strides


def test_an_output_after_a_broadcast_input_has_memory_of_its_own():
    one = np.broadcast_to(np.float32(1), (2, 3))
    assert optimops.multi_lars(one, one, one, one, eta=1, eps=2).tolist() == [[0.25] * 3] * 2


def test_an_output_that_was_passed_is_returned_and_may_be_an_input():
    lrs, *others = ones(600, 600, 600, 600)
    assert optimops.multi_lars(lrs, *others, eta=1, eps=2, out=lrs) is lrs
    assert lrs.tolist() == [0.25] * 600


def test_every_pass_reads_an_input_that_is_also_the_output(kernels):
    x = np.tile(np.float16([1, 5]), 5000)
    kernels.standardize(x, eps=0, out=x)
    assert x.tolist() == [-1, 1] * 5000


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [
        ([], "float32"),
        (["float16", "bfloat16"], "float32"),
        (["float64"], "float64"),
        (["float64", "float32"], "float64"),
        (["float32", "float64"], "float64"),
        (["float16", "float64", "float32"], "float64"),
    ],
    ids=str,
)
def test_an_output_shared_by_entries_has_the_widest_dtype_that_one_prefers(dtypes, expected):
    out = optimops.multi_sum_sq([ones(3, dtype=dtype)[0] for dtype in dtypes])
    assert_same_bits(out, np.full(len(dtypes), 3, expected))


def test_several_outputs_come_back_in_the_order_of_the_spec(kernels):
    found = kernels.statistics([np.float32([1, 2]), np.float32([6])])
    assert [(str(array.dtype), array.tolist()) for array in found] == [
        ("float64", [3, 6]),
        ("float64", [2, 6]),
        ("bool", [False, False]),
        ("int32", [1, 0]),
        ("float64", 3),
    ]


def test_each_tensor_of_an_output_list_is_like_its_entry(kernels):
    xs = [np.full((2, 3), 2, np.float16), np.full((), 3.0)]
    _, raised = kernels.powers(xs, exponents=(3, 2), count=0)
    assert_same_bits(raised[0], np.full((2, 3), 8, np.float16))
    assert_same_bits(raised[1], np.full((), 9.0))
    assert kernels.powers([], exponents=()) == ([], [])


def test_a_bad_input_is_blamed_and_not_the_output_made_after_it():
    message = (
        "multi_lars: wds has dtype float64, but must have dtype float32 when lrs has dtype float32"
    )
    with refused(TypeError, message):
        optimops.multi_lars(*ones(2, 2, 2), np.ones(2), eta=1, eps=0)
