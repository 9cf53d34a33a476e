"""A bad tensor is named exactly, and no tensor has changed."""

import numpy as np
import pytest

import optimops
from tests.library.support import ones, refused


def assert_sgd_refuses(kind, message, weights, grads):
    """A good entry comes first, which a check made too late would already have updated."""
    weights, grads = [*ones(3), *weights], [*ones(3), *grads]
    arrays = [array for array in weights + grads if isinstance(array, np.ndarray)]
    with refused(kind, f"multi_sgd_update: {message}", arrays):
        optimops.multi_sgd_update(weights, grads, lrs=0.5, wds=0)


def read_only(array):
    array.flags.writeable = False
    return array


def test_lists_of_different_lengths():
    assert_sgd_refuses(ValueError, "grads has length 1, but weights has length 2", ones(3), [])


@pytest.mark.parametrize(
    ("weight", "grad"), [((5, 4), (4, 5)), ((6,), (6, 1)), ((), (1,)), ((0, 2), (0, 3))], ids=str
)
def test_different_shapes(weight, grad):
    message = f"grads[1] has shape {grad}, but weights[1] has shape {weight}"
    assert_sgd_refuses(ValueError, message, ones(weight), ones(grad))


def test_a_bad_last_tensor_in_a_long_list():
    message = "grads[1000] has shape (3,), but weights[1000] has shape (2,)"
    assert_sgd_refuses(ValueError, message, ones(*[2] * 1000), ones(*[2] * 999, 3))


def test_a_dtype_that_no_combination_has():
    message = (
        "weights[1] has dtype int32, but must have dtype float16, bfloat16, float32 or float64"
    )
    assert_sgd_refuses(TypeError, message, ones(2, dtype="int32"), ones(2, dtype="int32"))


def test_a_dtype_that_another_tensor_rules_out():
    message = (
        "grads[1] has dtype bfloat16, but must have dtype float16 when weights[1] has dtype float16"
    )
    assert_sgd_refuses(TypeError, message, ones(2, dtype="float16"), ones(2, dtype="bfloat16"))


def test_a_dtype_that_two_tensors_rule_out():
    w, g, square = ones(2, 2, 2, dtype="float16")
    message = (
        "adamw: exp_avg_sqs[0] has dtype float16, but must have dtype float32 "
        "when weights[0] has dtype float16 and exp_avgs[0] has dtype float32"
    )
    with refused(TypeError, message, [w, square]):
        optimops.adamw([w], [g], ones(2), [square], steps=1)


@pytest.mark.parametrize("dtype", ["complex64", "uint16", "object", "datetime64[s]"])
def test_a_dtype_outside_the_registry(dtype):
    message = f"grads[1] has dtype {dtype}, which is not supported"
    assert_sgd_refuses(TypeError, message, ones(2), [np.zeros(2, dtype)])


@pytest.mark.parametrize(
    ("weight", "kind", "predicate"),
    [
        (read_only(np.ones(2, np.float32)), ValueError, "is written, but is read-only"),
        (
            np.ones(2, np.dtype(np.float32).newbyteorder()),
            TypeError,
            "is byte-swapped, but must be in this machine's byte order",
        ),
        (
            np.zeros(2, "f4,u1")["f0"],
            ValueError,
            "has strides that are not whole elements of 4 bytes",
        ),
        (
            np.lib.stride_tricks.as_strided(np.ones(1, np.float32), (2,), (0,)),
            ValueError,
            "is written, but its elements overlap in memory",
        ),
        (
            np.lib.stride_tricks.as_strided(np.ones(4, np.float32), (2, 3), (4, 4)),
            ValueError,
            "is written, but its elements overlap in memory",
        ),
        (np.ma.ones(2, np.float32), TypeError, "is a masked array, whose mask would be ignored"),
        (None, TypeError, "is None, but must be a tensor"),
        ([1.0, 1.0], TypeError, "has type list, but must be a tensor"),
        (np.float32(1), TypeError, "has type float32, but must be a tensor"),
    ],
)
def test_a_weight_whose_memory_cannot_be_written(weight, kind, predicate):
    assert_sgd_refuses(kind, f"weights[1] {predicate}", [weight], ones(np.shape(weight)))


def test_inputs_may_be_read_only_and_shared():
    weights, grad = ones(2, 2), read_only(np.ones(2, np.float32))
    optimops.multi_sgd_update(weights, [grad, grad], lrs=(0.5, 0.25), wds=0)
    assert [w.tolist() for w in weights] == [[0.5, 0.5], [0.75, 0.75]]


@pytest.mark.parametrize(
    ("value", "found"),
    [(np.ones((1, 2), np.float32), "has type ndarray"), (None, "is None"), ({}, "has type dict")],
)
def test_something_else_where_a_list_is_due(value, found):
    with refused(TypeError, f"multi_sgd_update: weights {found}, but must be a list of tensors"):
        optimops.multi_sgd_update(value, ones(2), lrs=1, wds=0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.s_[:], np.s_[:]),
        (np.s_[0:6], np.s_[4:10]),
        (np.s_[5:], np.s_[:6]),
        (np.s_[:], np.s_[3:4]),
        (np.s_[9:3:-1], np.s_[:5]),
    ],
)
def test_overlap_with_a_written_tensor(first, second):
    (buffer,) = ones(10)
    a, b = buffer[first], buffer[second]
    message = "weights[2] is written, but overlaps weights[1] in memory"
    assert_sgd_refuses(ValueError, message, [a, b], ones(a.shape, b.shape))
    message = "weights[1] is written, but overlaps grads[2] in memory"
    assert_sgd_refuses(ValueError, message, [a, *ones(b.shape)], [*ones(a.shape), b])


def test_overlap_hidden_behind_a_shorter_input():
    (buffer,) = ones(10)
    message = "weights[3] is written, but overlaps grads[1] in memory"
    weights, grads = [*ones(10, 1), buffer[8:]], [buffer, buffer[2:3], *ones(2)]
    assert_sgd_refuses(ValueError, message, weights, grads)


def test_a_weight_that_is_its_own_gradient():
    message = "weights[1] is written, but overlaps grads[1] in memory"
    assert_sgd_refuses(ValueError, message, *[ones(2)] * 2)


def test_disjoint_and_empty_views_of_one_buffer_are_fine():
    b = np.arange(8.0)
    optimops.multi_sgd_update([b[:2], b[2:4], b[1:1]], [b[4:6], b[6:], b[1:1]], lrs=1, wds=0)
    assert b.tolist() == [-4, -4, -4, -4, 4, 5, 6, 7]


@pytest.mark.parametrize("view", [np.s_[1:5], np.s_[3::-1]], ids=["shifted", "reversed"])
def test_an_output_that_is_nearly_an_input(view):
    (buffer,) = ones(5)
    with refused(ValueError, "multi_lars: out is written, but overlaps lrs in memory", [buffer]):
        optimops.multi_lars(buffer[:4], *ones(4, 4, 4), eta=1, eps=0, out=buffer[view])


def test_an_output_that_is_an_input_of_another_entry(kernels):
    a, b, c = ones(2, 2, 2)
    with refused(ValueError, "convert: targets[0] is written, but overlaps sources[1] in memory"):
        kernels.convert([a, b], targets=[b, c])


def test_a_per_entry_output_that_is_a_per_element_input():
    (x,) = ones(1)
    with refused(ValueError, "multi_sum_sq: out is written, but overlaps tensors[0] in memory"):
        optimops.multi_sum_sq([x], out=x)


@pytest.mark.parametrize("shape", [(3,), (), (2, 1)], ids=str)
def test_a_per_entry_tensor_of_another_shape(shape):
    (out,) = ones(shape)
    message = f"multi_sum_sq: out has shape {shape}, but must have shape (2,), one value per entry"
    with refused(ValueError, message, [out]):
        optimops.multi_sum_sq(ones(4, 4), out=out)


def test_a_per_call_tensor_of_several_values(kernels):
    with refused(ValueError, "standardize: variance has shape (2,), but must hold one value"):
        kernels.standardize(*ones(2), variance=np.ones(2))


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"matrix": np.ones(2)}, ValueError, "matrix has shape (2,), but must have rank 2"),
        ({"matrix": np.ones((2, 3)).T}, ValueError, "matrix is strided, but must be C-contiguous"),
        ({"out": ones(4)[0]}, ValueError, "out has shape (4,), but matrix has shape (2, 2)"),
        ({"view": np.ones(2)}, TypeError, "view has dtype float64, but must have dtype int32"),
        (
            {"view": np.ones(9, np.int32)[::2]},
            NotImplementedError,
            "not implemented for cpu; 'opgen stub' writes a function to start from",
        ),
    ],
)
def test_a_hand_written_operator_is_checked_too(probe, arguments, kind, message):
    with refused(kind, f"unwritten: {message}"):
        probe.unwritten(**{"matrix": np.ones((2, 2), np.int8)} | arguments)
