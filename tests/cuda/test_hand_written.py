"""What an author's launcher is given when the tensors are in device memory."""

from importlib import import_module

import numpy as np
from ml_dtypes import bfloat16
from numba.cuda.cudadrv.driver import driver

import opgen
from tests.hand_written.support import MINE


def test_a_launcher_gets_numba_views_and_the_callers_stream(device, emulator, monkeypatch):
    if emulator:  # Numba looked for libcuda on import, before the emulator was there.
        driver.__init__()
    mine, stream, calls = opgen.load(MINE), device.new_stream(), []
    launchers = import_module(f"{mine.__name__}._impl.launchers")
    for name in ("negate", "copy"):
        monkeypatch.setattr(launchers, name, lambda on, **fields: calls.append((on, fields)))

    def facts(array):
        interface = array.__cuda_array_interface__
        return interface["data"][0], array.shape, array.strides, array.dtype

    def array(shape, dtype, order="C"):
        return device.array(np.ones(shape, dtype, order), stream=stream)

    x, y = array((2, 3), "float32", "F"), array((2, 3), "float32")
    mine.negate(x, y=y)
    kinds = [(4, bfloat16), ((), "bool"), (0, "int8")]
    sources, copies = ([array(*kind) for kind in kinds] for _ in range(2))
    mine.copy(sources, copies=copies)

    assert [int(on.handle) for on, _ in calls] == [stream, stream]
    assert facts(calls[0][1]["x"]) == (x.address, (2, 3), (4, 8), np.float32)
    assert facts(calls[0][1]["y"]) == (y.address, (2, 3), (12, 4), np.float32)
    bits, flag, empty = calls[1][1]["sources"]
    assert facts(bits) == (sources[0].address, (4,), (2,), np.uint16)
    assert facts(flag) == (sources[1].address, (), (), np.bool_)
    assert (empty.shape, empty.dtype) == ((0,), np.int8)
