"""Inputs that are the same on every machine, and digests of results.

Inputs come from SHAKE-128 and are exact in their dtype, so no random generator, maths library or
rounding has a say in them. The recorded digests depend on this file: do not change its values.
"""

import hashlib
from functools import cache

import ml_dtypes
import numpy as np

KINDS = ("ordinary", "tiny", "special")


def array(seed, shape, dtype, kind="ordinary"):
    """An array that depends on nothing but the arguments."""
    return _flat(seed, int(np.prod(shape)), np.dtype(dtype), kind).reshape(shape).copy()


@cache
def _flat(seed, size, dtype, kind):
    words = np.frombuffer(hashlib.shake_128(seed.encode()).digest(8 * size), "<i8")
    if dtype.kind in "biu":
        return (words % 5).astype(dtype)

    info = ml_dtypes.finfo(dtype)
    significands = (words >> (62 - info.nmant)).astype(np.float64)
    if kind == "tiny":  # Subnormals, and the smallest normal numbers.
        return (significands * float(info.smallest_subnormal)).astype(dtype)
    values = significands * 2.0**-info.nmant / (1 << (words & 3))
    if kind == "special":
        limits = [float(it) for it in (info.max, info.smallest_normal, info.smallest_subnormal)]
        specials = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, *limits, -limits[0]])
        picks = (words >> 2) & 31
        values = np.where(picks < len(specials), specials[picks % len(specials)], values)
    return values.astype(dtype)


def digest(arrays):
    """Of dtypes, shapes and bits. All NaNs count as the same, since processors differ in them."""
    hashed = hashlib.sha256()
    for values in map(np.asarray, arrays):
        bits = values.view(f"u{values.itemsize}").copy()
        with np.errstate(invalid="ignore"):
            bits[values != values] = np.iinfo(bits.dtype).max
        hashed.update(f"{values.dtype.name}{values.shape}".encode())
        hashed.update(bits.astype(bits.dtype.newbyteorder("<")).tobytes())
    return hashed.hexdigest()[:16]
