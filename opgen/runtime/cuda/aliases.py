"""The types of what GPU threads work with. They are for readers and mypy: Numba infers its own."""

from collections.abc import Callable
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

Address: TypeAlias = int
"""Of a byte in the GPU's memory."""
Entry: TypeAlias = tuple[Address, Address]
"""Where an entry's row of the table is, and its row of slots."""
EntryFinder: TypeAlias = Callable[[Address, Address, int], Entry]
"""`entry_at(table, slots, index)`"""

Number: TypeAlias = np.floating
Numbers: TypeAlias = tuple[Number, ...]
Real: TypeAlias = Callable[[SupportsFloat], Number]
"""The type in which an entry's elements are computed: float32 or float64."""
Condition: TypeAlias = bool | np.bool_
Bits: TypeAlias = np.unsignedinteger
Values: TypeAlias = tuple[Any, ...]
"""Numbers and conditions, in an order that only the generated code and Numba know."""

Main: TypeAlias = Callable[..., None]
"""What each thread of a launch runs. All its arguments are 64-bit integers."""
