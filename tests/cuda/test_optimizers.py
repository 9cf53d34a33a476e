"""What the optimizer classes need of real device arrays, and the simulator's cannot show."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from numba.cuda.cudadrv import devicearray

from optimops import optim
from optimops._runtime.calls import Call
from optimops._runtime.for_cuda_arrays import CudaArrays


def test_an_empty_weight_shares_the_others_call(device, monkeypatch):
    runs, run = [], Call.run
    monkeypatch.setattr(Call, "run", lambda *arguments: runs.append(run(*arguments)))
    weights, grads = ([device.array(np.ones(n, "float32")) for n in (0, 2)] for _ in range(2))
    optim.SGD(weights, lr=0.25).step(grads)
    assert (len(runs), weights[1].numpy().tolist()) == (1, [0.75, 0.75])


@pytest.mark.parametrize(("shape", "axes"), [((2, 3, 4), (1, 2, 0)), ((2, 3), (1, 0)), ((), ())])
def test_numbas_arrays_are_written_in_any_order_of_axes(shape, axes, monkeypatch):
    """Host memory stands in for the device's, since Numba's own copies need a real driver."""

    def copy(to, values):
        assert to.is_c_contiguous()
        devicearray.check_array_compatibility(to, values)
        ctypes.memmove(to.device_ctypes_pointer, values.ctypes.data, to.alloc_size)

    monkeypatch.setattr(devicearray.DeviceNDArrayBase, "copy_to_device", copy)
    stored = np.zeros(shape, "float32").transpose(axes)
    memory = SimpleNamespace(device_ctypes_pointer=ctypes.c_void_p(stored.ctypes.data))
    memory.device_pointer, memory.size = memory.device_ctypes_pointer, stored.nbytes
    memory._cuda_memsize_ = stored.nbytes
    array = devicearray.DeviceNDArray(stored.shape, stored.strides, stored.dtype, gpu_data=memory)
    for values in (np.float64(7), np.arange(stored.size).reshape(stored.shape)):
        CudaArrays().write(array, values)
        np.testing.assert_array_equal(stored, values)
