"""Any library's arrays as weights and state, for the classes that need no framework."""

import numpy as np

from ..frameworks import framework_of
from .hosts import Host


class _Arrays(Host[object]):
    def dtype(self, tensor: object) -> str:
        return framework_of(tensor).describe(tensor).dtype

    def shape(self, tensor: object) -> tuple[int, ...]:
        return framework_of(tensor).describe(tensor).shape

    def layout(self, tensor: object) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
        if type(tensor) is np.ndarray:  # Every step asks, and describing takes far longer.
            return tensor.shape, tensor.strides
        view = framework_of(tensor).describe(tensor)
        return view.shape, view.strides

    def make(
        self, weight: object, dtype: str, value: object, shape: tuple[int, ...] | None = None
    ) -> object:
        tensor = framework_of(weight).empty(weight, shape, dtype)
        is_number = isinstance(value, float | int)
        values = np.float64(value) if is_number else framework_of(value).read(value)  # type: ignore[arg-type]
        framework_of(tensor).write(tensor, values)
        return tensor


HOST = _Arrays()
