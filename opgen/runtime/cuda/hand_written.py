"""Calls an author's Numba launcher, with the checked arguments and the caller's stream."""

from collections.abc import Collection
from importlib import import_module
from typing import Any

import numpy as np
from numba import cuda

from ..calls import Operator
from ..frameworks import framework_of
from ..native import PACKAGE
from ..refusals import Refusal
from ..tensors import Tensors
from . import SIMULATED
from .launcher import gpu_numbered, streams_of


class Launcher:
    def __init__(self, op: Operator, args: Any) -> None:
        if op.launcher is None:
            message = "not implemented for cuda; 'opgen stub' writes a kernel to start from"
            raise NotImplementedError(f"{op.name}: {message}")
        module, _, function = op.launcher.rpartition(".")
        self._function = getattr(import_module(f"{PACKAGE}._impl.{module}"), function)
        self._op, self._args = op, args

    def run(self, plan: Any, arguments: Collection[Tensors]) -> None:
        op, gpu = self._op, gpu_numbered(max(plan.device.id, 0))
        # Read back from C, so that both devices see the very same values.
        keywords = {
            param.keyword: param.converter.restore(getattr(self._args, param.member), plan.entries)
            for param in op.params
        }
        keywords |= {field.keyword: None for field in op.tensors}
        streams = streams_of(arguments, gpu.ordinal)
        try:
            # Numba adopts the context that this makes current.
            with gpu.entered(streams):
                for tensors in arguments:
                    arrays = [_numba_array(tensor) for tensor in tensors.objects]
                    keywords[tensors.field.keyword] = arrays if tensors.field.is_list else arrays[0]
                self._function(0 if SIMULATED else cuda.external_stream(streams[0]), **keywords)
        except Refusal as refusal:
            raise refusal.about(f"{op.name}:") from None


def _numba_array(tensor: Any) -> Any:
    """A view of any library's tensor. Numba's arrays lack bfloat16, which comes as its bits."""
    view = framework_of(tensor).describe(tensor)
    dtype = np.dtype("uint16" if view.dtype == "bfloat16" else view.dtype)
    if SIMULATED:
        return type(tensor)(tensor._ary.view(dtype))
    interface = {
        "version": 3,
        "data": (view.address, False),
        "shape": view.shape,
        "strides": view.strides and tuple(stride * dtype.itemsize for stride in view.strides),
        "typestr": dtype.str,
    }
    return cuda.from_cuda_array_interface(interface, (tensor, view.owner), sync=False)
