"""Tensors of a library that offers nothing but DLPack."""

import ctypes
import sys

import numpy as np
import pytest

import optimops
from tests.library.support import ones, refused


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Legacy(Foreign):
    """From before DLPack 1."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Copying(Foreign):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | {"copy": True})


class Relabelled(Legacy):
    """Edits the DLTensor that it exports."""

    def __init__(self, array, **fields):
        super().__init__(array)
        self.fields = fields

    def __dlpack__(self, stream=None):
        capsule = super().__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        tensor = DLTensor.from_address(pointer(capsule, b"dltensor"))
        for name, value in self.fields.items():
            setattr(tensor, name, value)
        return capsule


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


@pytest.mark.parametrize("kind", [Foreign, Legacy])
@pytest.mark.parametrize(
    "view", [np.s_[...], np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:0]], ids=str
)
def test_the_memory_is_updated_in_place(kind, view):
    buffer = np.arange(12.0).reshape(3, 4)
    expected = buffer.copy()
    expected[view] -= 0.5
    grad = np.ones_like(buffer[view])
    optimops.multi_sgd_update([kind(buffer[view])], [kind(grad)], lrs=0.5, wds=0)
    assert buffer.tolist() == expected.tolist()


def test_libraries_mix_in_one_list_and_the_output_is_numpys():
    out = optimops.multi_sum_sq([Foreign(*ones(2)), *ones(3), Legacy(*ones(4))])
    assert (type(out), out.tolist()) == (np.ndarray, [2, 3, 4])


def test_a_byte_offset_null_strides_and_pinned_memory():
    buffer = np.float32([1, 2, 3, 4])
    tensor = Relabelled(buffer[:2], byte_offset=8, strides=None, device_type=3)
    assert optimops.multi_sum_sq([tensor]).tolist() == [25]


def test_bfloat16_needs_no_numpy_dtype():
    two_and_three = Relabelled(np.uint16([0x4000, 0x4040]), code=4)
    assert optimops.multi_sum_sq([two_and_three]).tolist() == [13]


@pytest.mark.parametrize("kind", [Foreign, Legacy])
def test_every_export_is_released(kind):
    (array,) = ones(2)
    tensor = kind(array)
    references = sys.getrefcount(array)
    optimops.multi_sum_sq([tensor])
    assert sys.getrefcount(array) == references


def test_a_bound_call_follows_a_tensor_to_new_memory():
    old, new = ones(2, 2)
    tensor = Foreign(old)
    step = optimops.bind.multi_sgd_update([tensor], ones(2))
    tensor.array = new
    step(lrs=0.5, wds=0)
    assert (old.tolist(), new.tolist()) == ([1, 1], [0.5, 0.5])


@pytest.mark.parametrize(
    "tensor", [Foreign(np.frombuffer(np.ones(2).tobytes())), Copying(np.ones(2))]
)
def test_a_read_only_or_copied_tensor_is_read_but_not_written(tensor):
    assert optimops.multi_sum_sq([tensor]).tolist() == [2]
    with refused(ValueError, "multi_sgd_update: weights[0] is written, but is read-only"):
        optimops.multi_sgd_update([tensor], [np.ones(2)], lrs=1, wds=0)


@pytest.mark.parametrize(
    ("fields", "kind", "predicate"),
    [
        ({"code": 5}, TypeError, "has an unsupported dtype: DLPack code 5, 32 bits, 1 lanes"),
        ({"lanes": 4}, TypeError, "has an unsupported dtype: DLPack code 2, 32 bits, 4 lanes"),
        ({"data": None}, ValueError, "has shape (2,), but no memory"),
        ({"device_type": 2}, ValueError, "is on cuda:0, but weights[0] is on cpu"),
        (
            {"device_type": 8},
            ValueError,
            "is on a device of DLPack type 8, but must be on cpu or cuda",
        ),
    ],
)
def test_refusals(fields, kind, predicate):
    weights = ones(2)
    with refused(kind, f"multi_sgd_update: grads[0] {predicate}", weights):
        optimops.multi_sgd_update(weights, [Relabelled(*ones(2), **fields)], lrs=1, wds=0)


def test_a_tensor_that_its_library_will_not_export():
    class Unwilling(Foreign):
        def __dlpack__(self, **options):
            raise BufferError("it is lazy")

    message = "multi_sum_sq: tensors[0] cannot be exported through DLPack: it is lazy"
    with refused(ValueError, message):
        optimops.multi_sum_sq([Unwilling(*ones(2))])
