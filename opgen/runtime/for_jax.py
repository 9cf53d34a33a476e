"""JAX arrays."""

from __future__ import annotations

import sys
from typing import Any

from .for_dlpack import DLPack
from .refusals import Refusal
from .views import View


class Jax(DLPack):
    immutable = "a JAX array"

    def describe(self, tensor: Any) -> View:
        if isinstance(tensor, sys.modules["jax"].core.Tracer):
            cause = "operators cannot be called under jit, grad or vmap"
            raise Refusal(TypeError, f"is a JAX tracer, which has no memory: {cause}")
        if tensor.is_deleted():
            raise Refusal(ValueError, "is a JAX array that has been deleted or donated")
        if len(tensor.devices()) > 1:
            raise Refusal(ValueError, "is a JAX array on several devices, but must be on one")
        return super().describe(tensor)
