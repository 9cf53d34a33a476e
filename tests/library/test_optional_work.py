"""Optional tensors, and steps that a call's parameters make needless."""

import ctypes
import mmap

import numpy as np
import pytest

import optimops


def floats(*values, dtype=np.float32):
    return np.array(values, dtype)


class Watched:
    """Fresh pages, which the system maps only once they are read."""

    def __init__(self):
        self.array = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), np.float32)

    @property
    def was_read(self):
        resident = ctypes.c_ubyte()
        address, size = ctypes.c_void_p(self.array.ctypes.data), ctypes.c_size_t(mmap.PAGESIZE)
        assert ctypes.CDLL(None).mincore(address, size, ctypes.byref(resident)) == 0
        return bool(resident.value & 1)


@pytest.mark.parametrize("centres", [(False, False), (False, True), (True, False)])
def test_a_pass_reads_only_the_entries_that_need_it(kernels, centres):
    samples = [Watched(), Watched()]
    weights = [np.ones_like(sample.array) for sample in samples]
    arrays = [sample.array for sample in samples]
    kernels.sometimes(weights, arrays, centres=centres, shares=False, mode="none", checked=False)
    assert tuple(sample.was_read for sample in samples) == centres


def test_a_total_that_one_entry_wants_has_the_terms_of_all(kernels):
    weights, samples = [floats(3), floats(4)], [floats(0), floats(0)]
    options = {"centres": False, "mode": "none", "checked": False}
    kernels.sometimes(weights, samples, shares=[True, False], **options)
    assert [w.item() for w in weights] == [np.float32(0.6), 4]


def test_a_bound_call_does_not_use_the_results_of_a_pass_that_ran_earlier():
    w, g, m, v = ([floats(value)] for value in (0, 4, 0, 0))
    step = optimops.bind.adamw(w, g, m, v)
    step(steps=1, betas=(0, 0), max_grad_norm=1)
    assert m[0].item() == pytest.approx(1)
    step(steps=2, betas=(0, 0))
    assert m[0].item() == 4


def test_only_the_tensors_that_are_given_take_part(kernels):
    w = floats(6, 12)
    assert kernels.optionals([w], masks=[floats(1, 1)]) == (None, None)
    assert w.tolist() == [2, 4]

    average, norms = floats(0, 1), floats(-1, dtype=np.float64)
    kernels.optionals([w], averages=[average], masks=[floats(1, 0)], rates=floats(1), norms=norms)
    assert (w.tolist(), average.tolist(), norms.tolist()) == ([3, 4], [1, 2], [25])


def test_an_absent_float64_tensor_does_not_widen_the_arithmetic(kernels):
    def error(**optional):
        w = floats(1)
        arguments = {"masks": [floats(2**-30)], "rates": floats(1), "errors": [floats(7)]}
        return kernels.optionals([w], **arguments, **optional)[0][0].item()

    assert error() == 0
    assert error(averages=[floats(0, dtype=np.float64)]) == 2**-30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"amsgrad": True}, "adamw: amsgrad is on, but max_exp_avg_sqs is not given"),
        ({"masters": [floats(1)]}, "adamw: master_weights is off, but masters is given"),
        (
            {"masters": [], "master_weights": True},
            "adamw: masters has length 0, but weights has length 1",
        ),
        (
            {"masters": [floats(1, 1)], "master_weights": True},
            "adamw: masters[0] has shape (2,), but weights[0] has shape (1,)",
        ),
    ],
)
def test_optional_state_must_agree_with_its_switch_and_the_weights(arguments, message):
    tensors = [[floats(1)] for _ in range(4)]
    with pytest.raises(ValueError) as error:
        optimops.adamw(*tensors, steps=1, **arguments)
    assert str(error.value) == message
    assert [t[0].item() for t in tensors] == [1] * 4
