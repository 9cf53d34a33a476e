"""torch tensors. This module is imported only once one has been passed."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from .for_numpy import numpy_dtype
from .native import extension
from .refusals import Refusal
from .tables import LIBRARY
from .views import CPU, CUDA, Array, Framework, View, known_dtype

# An older one would fail in `note_writes`, when the tensors have already been written.
if torch.__version__ < "2.5":  # It compares as a version, not as text.
    raise ImportError(f"{LIBRARY} needs torch 2.5 or newer, but this is torch {torch.__version__}")

_DEVICES = {"cpu": CPU, "cuda": CUDA}
_GRAD_FN = attrgetter("grad_fn")


def _base(tensor: Tensor) -> Tensor:
    """A view of a parameter is no activation, and a write to a view is a write to its base."""
    return tensor if tensor._base is None else tensor._base


class _Context(Protocol):
    message: str

    def mark_dirty(self, *tensors: Tensor) -> None: ...


class _Overwritten(torch.autograd.Function):
    @staticmethod
    def forward(context: _Context, tensor: Tensor, message: str) -> Tensor:
        context.mark_dirty(tensor)
        context.message = message
        return tensor

    @staticmethod
    def backward(context: _Context, *grads: object) -> None:
        raise RuntimeError(context.message)


class Torch(Framework[Tensor]):
    plain_types = (Tensor, torch.nn.Parameter)

    def __init__(self) -> None:
        # DLPack's C exchange API came with torch 2.10. Without it, every tensor is described here.
        if capsule := getattr(Tensor, "__dlpack_c_exchange_api__", None):
            # Only their methods matter. Under a mode of torch's, a factory may give a subclass.
            tensor = torch._C.TensorBase.__new__(Tensor)
            storage = torch.UntypedStorage()  # type: ignore[no-untyped-call]
            extension().introduce_torch(
                (*self.plain_types, torch.UntypedStorage),
                capsule,
                (tensor.is_neg, tensor.untyped_storage, storage.data_ptr, storage.nbytes),
                torch.empty_like,
                torch._C.TensorBase.grad_fn,
                torch.is_grad_enabled,
                torch._C._increment_version,
            )

    def describe(self, tensor: Tensor) -> View:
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

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return tuple(tensor.shape)

    def is_floating(self, tensor: Tensor) -> bool:
        return tensor.is_floating_point()

    def empty(self, model: Tensor, shape: tuple[int, ...] | None, dtype: str) -> Tensor:
        if shape is None:
            return torch.empty_like(model, dtype=getattr(torch, dtype))
        return torch.empty(shape, dtype=getattr(torch, dtype), device=model.device)

    def read(self, tensor: Tensor) -> Array:
        if tensor.dtype is torch.bfloat16:
            return self.read(tensor.view(torch.int16)).view(numpy_dtype("bfloat16"))
        return tensor.numpy(force=True)

    def write(self, tensor: Tensor, values: Array | np.float64) -> None:
        if values.dtype.name == "bfloat16":
            tensor.copy_(torch.tensor(values.view("int16")).view(torch.bfloat16))
        else:
            tensor.copy_(torch.tensor(values))

    def activations(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        if not (torch.is_grad_enabled() and any(map(_GRAD_FN, tensors))):
            return []
        # torch.compile traces twice. The second time, parameters have become functional copies.
        return [it for it in tensors if _base(it).grad_fn and not isinstance(it, FunctionalTensor)]

    def block_gradient(self, activation: Tensor, message: str) -> None:
        if isinstance(activation, FakeTensor):  # The compiled graph would not keep the block.
            raise RuntimeError(message)
        _Overwritten.apply(_base(activation), message)  # type: ignore[no-untyped-call]

    def current_stream(self, device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    def note_writes(self, tensors: Sequence[Tensor]) -> None:
        torch.autograd.graph.increment_version(tensors)
