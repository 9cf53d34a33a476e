"""block8 and ublock8 in NumPy. docs/low-precision.md gives the layout."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

BLOCK = 32
"""The elements that share a scale."""
NAMES = {"int8": "block8", "uint8": "ublock8"}
"""What a kernel's per-element tensor holds if it has one of these dtypes."""

_LEAST_SCALE = 16
_LARGEST = 1.875 * 2.0**127
_HALF = 0x8000


def length(size: int) -> int:
    """The bytes that hold so many elements."""
    return -(-size // BLOCK) * (BLOCK + 1)


@cache
def _units(dtype: str) -> NDArray[np.float64]:
    """The magnitude of each code, in its block's units."""
    codes = np.arange(np.iinfo(dtype).max - 1)
    finite = np.where(codes < 8, codes, np.ldexp(8 + codes % 8, codes // 8 - 1))
    return np.append(finite, [np.inf, np.nan])


def decode(blocks: NDArray[np.generic], size: int) -> NDArray[np.float32]:
    """The first `size` values of a flat int8 or uint8 array."""
    units = _units(blocks.dtype.name)
    values = np.resize(np.append(units, -units), 256).astype(np.float32)
    codes, scales = np.split(blocks.view(np.uint8), [blocks.size // (BLOCK + 1) * BLOCK])
    decoded = values[codes].reshape(-1, BLOCK)
    unit = (scales.astype(np.uint32) << 23).view(np.float32)[:, None]
    with np.errstate(all="ignore"):
        np.multiply(decoded, unit, out=decoded, where=np.isfinite(decoded))
    return decoded.reshape(-1)[:size]


def encode(
    values: NDArray[np.generic], dtype: str, noise: NDArray[np.uint16] | None
) -> NDArray[np.generic]:
    """Flat values as blocks of `dtype`, int8 or uint8. Without `noise` they round to nearest."""
    units, padding = _units(dtype), (0, -values.size % BLOCK)
    nan, finite = len(units) - 1, units[:-2]
    with np.errstate(invalid="ignore"):
        x = np.pad(values.astype(np.float64), padding).reshape(-1, BLOCK)
        is_nan = np.isnan(x) if dtype == "int8" else ~(x >= 0)
    sizes = np.where(is_nan | np.isinf(x), 0, np.minimum(np.abs(x), _LARGEST))

    # The least power of two under which the block's largest magnitude has a code.
    fraction, exponent = np.frexp(np.maximum(sizes.max(axis=1), 2.0**-149) / finite[-1])
    scales = np.maximum(exponent - (fraction == 0.5) + 127, _LEAST_SCALE)
    sizes = np.ldexp(sizes, 127 - scales[:, None])
    below = np.searchsorted(finite[1:-1], sizes, "right")
    excess = np.floor((sizes - finite[below]) / np.diff(finite)[below] * 2**16)
    random = _HALF if noise is None else np.pad(noise, padding).reshape(-1, BLOCK)
    codes = np.where(np.isinf(x), nan - 1, below + (excess + random >= 2**16))
    codes = codes + 128 * np.signbit(x) if dtype == "int8" else np.maximum(codes, x > 0)
    return np.append(np.where(is_nan, nan, codes), scales).astype(np.uint8).view(dtype)
