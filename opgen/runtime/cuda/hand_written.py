"""Calls an author's Numba launcher, with the checked arguments and the caller's stream."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np
from numba import cuda

from ..device_arrays import is_simulated
from ..extension import Plan
from ..fields import Argument
from ..frameworks import framework_of
from ..native import PACKAGE
from ..operators import Operator
from . import SIMULATED
from .streams import site_of


class Launcher:
    def __init__(self, op: Operator) -> None:
        if op.launcher is None:
            message = "not implemented for cuda; 'opgen stub' writes a kernel to start from"
            raise NotImplementedError(f"{op.name}: {message}")
        module, _, function = op.launcher.rpartition(".")
        self._function = getattr(import_module(f"{PACKAGE}._impl.{module}"), function)
        self._op = op

    def run(self, plan: Plan, arguments: Sequence[Argument]) -> None:
        op, site = self._op, site_of(self._op.name, plan, arguments)
        # Read back from C, so that both devices see the very same values.
        keywords = {
            param.keyword: param.converter.restore(value)
            for param, value in zip(op.params, plan.params(), strict=True)
        }
        keywords |= {field.keyword: None for field in op.tensors}
        with site.entered():  # Numba adopts the context that this makes current.
            for field, tensors in arguments:
                arrays = [_numba_array(tensor) for tensor in tensors]
                keywords[field.keyword] = arrays if field.is_list else arrays[0]
            self._function(0 if SIMULATED else cuda.external_stream(site.streams[0]), **keywords)


def _numba_array(tensor: object) -> object:
    """A view of any library's tensor. Numba's arrays lack bfloat16, which comes as its bits."""
    view = framework_of(tensor).describe(tensor)
    dtype = np.dtype("uint16" if view.dtype == "bfloat16" else view.dtype)
    if is_simulated(tensor):
        return type(tensor)(tensor._ary.view(dtype))
    interface = {
        "version": 3,
        "data": (view.address, False),
        "shape": view.shape,
        "strides": view.strides and tuple(stride * dtype.itemsize for stride in view.strides),
        "typestr": dtype.str,
    }
    return cuda.from_cuda_array_interface(interface, (tensor, view.owner), sync=False)
