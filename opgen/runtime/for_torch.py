"""torch tensors. This module is imported only once one has been passed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from operator import attrgetter, call
from typing import Any

import torch

from .for_numpy import holding_the_gil, numpy_dtype
from .native import lib
from .refusals import Refusal
from .tables import LIBRARY
from .views import CPU, CUDA, Framework, Reader, View, capsule_pointer, known_dtype

# An older one would fail in `note_writes`, when the tensors have already been written.
if torch.__version__ < "2.5":  # It compares as a version, not as text.
    raise ImportError(f"{LIBRARY} needs torch 2.5 or newer, but this is torch {torch.__version__}")

_DEVICES = {"cpu": CPU, "cuda": CUDA}
_GRAD_FN = attrgetter("grad_fn")


def _base(tensor: Any) -> Any:
    """A view of a parameter is no activation, and a write to a view is a write to its base."""
    return tensor if tensor._base is None else tensor._base


class _Overwritten(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Any, message: str) -> Any:
        context.mark_dirty(tensor)
        context.message = message
        return tensor

    @staticmethod
    def backward(context: Any, *grads: Any) -> Any:
        raise RuntimeError(context.message)


class Torch(Framework):
    def __init__(self) -> None:
        # DLPack's C exchange API; older versions of torch lack it.
        capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        self._reader = capsule and holding_the_gil(
            lib.og_python_read_exchanged, capsule_pointer(capsule, b"dlpack_exchange_api")
        )

    def describe(self, tensor: Any) -> View:
        if torch.nn.parameter.is_lazy(tensor):
            raise Refusal(ValueError, "is uninitialized; run its module once first")
        if tensor.layout is not torch.strided or tensor.is_nested:
            kind = "nested" if tensor.is_nested else str(tensor.layout).removeprefix("torch.")
            raise Refusal(TypeError, f"is a {kind} tensor, but must be a dense one")
        device = tensor.device
        if device.type not in _DEVICES:
            raise Refusal(ValueError, f"is on {device}, but must be on cpu or cuda")
        dtype = known_dtype(str(tensor.dtype).removeprefix("torch."))
        if tensor.is_neg():
            raise Refusal(ValueError, "is lazily negated; pass its resolve_neg()")
        shape, strides = tuple(tensor.shape), tensor.stride()
        last = tensor.storage_offset() + sum(
            (n - 1) * s for n, s in zip(shape, strides, strict=True)
        )
        try:
            storage = tensor.untyped_storage()
            is_fake = storage.device.type == "meta"  # Asking one for its address gives a warning.
            address, room = (0, 0) if is_fake else (tensor.data_ptr(), storage.nbytes())
        except RuntimeError:  # A wrapper, such as vmap's.
            address = room = 0
        if tensor.numel() and (not address or room < (last + 1) * tensor.element_size()):
            raise Refusal(ValueError, f"has shape {shape}, but no memory")
        return View(address, dtype, shape, strides, (_DEVICES[device.type], device.index or 0))

    def empty(self, model: Any, shape: tuple[int, ...] | None, dtype: str) -> Any:
        if shape is None:
            return torch.empty_like(model, dtype=getattr(torch, dtype))
        return torch.empty(shape, dtype=getattr(torch, dtype), device=model.device)

    def read(self, tensor: Any) -> Any:
        if tensor.dtype is torch.bfloat16:
            return self.read(tensor.view(torch.int16)).view(numpy_dtype("bfloat16"))
        return tensor.numpy(force=True)

    def write(self, tensor: Any, values: Any) -> None:
        if values.dtype.name == "bfloat16":
            tensor.copy_(torch.tensor(values.view("int16")).view(torch.bfloat16))
        else:
            tensor.copy_(torch.tensor(values))

    def reader(self, types: set[type], written: bool) -> Reader | None:
        return self._reader if types <= {torch.Tensor, torch.nn.Parameter} else None

    def validate_storage(self, tensors: Sequence[Any], reading: Any) -> Callable[[], bool] | None:
        if any(map(torch.Tensor.is_neg, tensors)):
            return None
        offsets = list(map(torch.Tensor.storage_offset, tensors))
        storages = list(map(torch.Tensor.untyped_storage, tensors))
        sizes = list(map(torch.UntypedStorage.nbytes, storages))
        if not lib.og_python_all_within(reading, offsets, sizes):
            return None
        references: list[Any] = list(map(weakref.ref, storages))

        # A storage that is freed and allocated again may be smaller, yet have the same address.
        def has_same_sizes() -> bool:
            try:
                return list(map(torch.UntypedStorage.nbytes, map(call, references))) == sizes
            except TypeError:  # One is gone.
                return False

        return has_same_sizes

    def activations(self, tensors: Sequence[Any]) -> list[Any]:
        if not (torch.is_grad_enabled() and any(map(_GRAD_FN, tensors))):
            return []
        return [tensor for tensor in tensors if _base(tensor).grad_fn]

    def block_gradient(self, activation: Any, message: str) -> None:
        _Overwritten.apply(_base(activation), message)  # type: ignore[no-untyped-call]

    def current_stream(self, device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    def note_writes(self, tensors: Sequence[Any]) -> None:
        torch.autograd.graph.increment_version(tensors)
