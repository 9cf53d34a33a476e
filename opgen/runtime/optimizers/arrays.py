"""Any library's arrays as weights and state, for the classes that need no framework."""

import numpy as np

from ..frameworks import framework_of
from .state import Host


class _Arrays(Host[object]):
    def dtype(self, tensor: object) -> str:
        return framework_of(tensor).describe(tensor).dtype

    def shape(self, tensor: object) -> tuple[int, ...]:
        return framework_of(tensor).describe(tensor).shape

    def make(self, weight: object, dtype: str, value: object) -> object:
        tensor = framework_of(weight).empty(weight, None, dtype)
        is_number = isinstance(value, float | int)
        values = np.float64(value) if is_number else framework_of(value).read(value)  # type: ignore[arg-type]
        framework_of(tensor).write(tensor, values)
        return tensor


HOST = _Arrays()
