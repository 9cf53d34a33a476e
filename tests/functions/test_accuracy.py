"""The functions against mpmath on seeded samples, and against C's Annex F at the edges."""

import ctypes
import ctypes.util
from math import inf, nan

import ml_dtypes
import mpmath
import numpy as np
import pytest

import opgen
from opgen.kernel import evaluate
from opgen.kernel.functions import APPROXIMATIONS
from tests import cases
from tests.functions.support import BOUNDS
from tests.library.support import instruction_sets

COUNT = 150
EXACT = {name: getattr(mpmath, name, None) for name in BOUNDS}
EXACT |= {"pow": mpmath.power, "rsqrt": lambda x: 1 / mpmath.sqrt(x)}
LOWEST = {"log": 0, "rsqrt": 0, "log1p": -1}

both_precisions = pytest.mark.parametrize("dtype", ["float32", "float64"])


def call(name, *arrays):
    with np.errstate(all="ignore"):
        return evaluate.call(name, *arrays)


def samples(name, dtype, count=COUNT):
    """Numbers of every size, subnormals too, and more where the methods meet or results vanish."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    least, most = np.log([float(info.smallest_subnormal), float(info.max)])
    sizes = np.exp([*random.uniform(least, most, count), *random.uniform(-20, 0, count)])
    if name == "pow":
        x = np.array([*sizes[:count], *random.uniform(0.5, 2, 3 * count), *(1 + sizes[count:] / 9)])
        x = x.astype(dtype)[x.astype(dtype) != 1]
        return x, (random.uniform(least, most, x.size) / np.log(x.astype(float))).astype(dtype)
    reaches = [(-1.5, 1.5), (-1.5, 1.5), (-6, 6), (-40, 40), (least - 2, most), (least, least + 40)]
    x = [
        sizes * random.choice([-1, 1], sizes.size),
        *(random.uniform(*it, count) for it in reaches),
    ]
    x = np.concatenate(x).astype(dtype)
    is_huge = (np.abs(x) > 1000) & (name in ("exp", "expm1", "sigmoid", "tanh", "erf"))
    return (x[(x > LOWEST.get(name, -inf)) & ~is_huge],)


def worst_error(name, dtype, count=COUNT, spoil=lambda found: found):
    """In units in the last place of the exact result."""
    arguments, info, worst = samples(name, dtype, count), np.finfo(dtype), 0
    found = spoil(call(name, *arguments))
    with mpmath.workprec(100):
        for value, *inputs in zip(found.tolist(), *(a.tolist() for a in arguments), strict=True):
            exact = EXACT[name](*map(mpmath.mpf, inputs))
            if abs(exact) <= float(info.max):
                power = max(mpmath.frexp(exact)[1] - 1, int(info.minexp))
                error = abs(value - exact) / mpmath.ldexp(1, power - int(info.nmant))
                worst = max(worst, inf if value != value else float(error))
    return worst


def test_every_approximation_has_a_bound():
    assert {it.name for it in APPROXIMATIONS} <= BOUNDS.keys()


@both_precisions
@pytest.mark.parametrize("name", BOUNDS)
def test_the_error_is_within_its_bound(name, dtype):
    assert worst_error(name, dtype) <= BOUNDS[name]


def test_erf_is_within_its_bound_where_a_longer_series_is_not():
    x = 1.053240750182253
    with mpmath.workprec(100):
        assert abs(call("erf", np.array([x])).item() - mpmath.erf(x)) <= BOUNDS["erf"] * 2.0**-53


@both_precisions
def test_a_result_that_is_two_places_further_off_is_noticed(dtype):
    assert worst_error("exp", dtype, 20, lambda found: found + 2 * np.spacing(found)) > 2


@both_precisions
def test_c_gives_the_same_bits_on_the_samples(dtype, private_cache):
    kernels = opgen.load(cases.KERNELS)
    for name in BOUNDS:
        arguments = samples(name, dtype, 2000)
        for _ in instruction_sets(kernels):
            out = np.empty_like(arguments[0])
            op = kernels.real_power if name == "pow" else kernels.transcendental
            op(*arguments, **{name: out})
            cases.assert_same_bits(out, call(name, *arguments), name)


EDGES = [0.0, -0.0, inf, -inf, nan, 1e30, -1e30, -1]
AT_THE_EDGES = {
    "exp": [1, 1, inf, 0, nan, inf, 0],
    "expm1": [0, -0.0, inf, -1, nan, inf, -1],
    "log": [-inf, -inf, inf, nan, nan, None, nan, nan],
    "log1p": [0, -0.0, inf, nan, nan, None, nan, -inf],
    "tanh": [0, -0.0, 1, -1, nan, 1, -1],
    "erf": [0, -0.0, 1, -1, nan, 1, -1],
    "sigmoid": [0.5, 0.5, 1, 0, nan, 1, 0],
    "rsqrt": [inf, -inf, 0, nan, nan, None, nan, nan],
    "floor": [0, -0.0, inf, -inf, nan, 1e30, -1e30, -1],
}


@both_precisions
@pytest.mark.parametrize("name", AT_THE_EDGES)
def test_zeros_infinities_and_nan(name, dtype):
    pairs = [pair for pair in zip(EDGES, AT_THE_EDGES[name], strict=False) if pair[1] is not None]
    x, expected = np.array(pairs, dtype).T.copy()
    cases.assert_same_bits(call(name, x), expected)


@both_precisions
def test_the_special_cases_of_pow_are_those_of_the_c_library(dtype):
    """All these powers are exact, or else infinite, zero or NaN."""
    sizes = [0, 0.25, 1, 4, inf], [0, 0.5, 1, 2, 3, 2.0**23 + 1, 2.0**24, 1e30, inf]
    x, y = np.meshgrid(*(np.array([*it, *np.negative(it), nan], dtype) for it in sizes))
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    libm.pow.restype, libm.pow.argtypes = ctypes.c_double, [ctypes.c_double] * 2
    with np.errstate(all="ignore"):
        cases.assert_same_bits(call("pow", x, y), np.vectorize(libm.pow)(x, y).astype(dtype))


@pytest.mark.parametrize("target", ["float16", "bfloat16", "float32", "float64"])
def test_rounding_to_a_format_is_numpys_cast(target):
    """Every upper half of a float32, with lower halves at and beside the formats' ties."""
    lower = np.array([0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001], np.uint32)
    x = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | lower).view(np.float32)
    info = ml_dtypes.finfo(cases.numpy_dtype(target))
    for dtype in ("float32", "float64"):
        with np.errstate(all="ignore"):
            limits = [np.array(float(it)).astype(dtype) for it in (info.eps, info.tiny, info.max)]
            wide, expected = x.astype(dtype), x.astype(info.dtype).astype(dtype)
        cases.assert_same_bits(call("round_to", wide, *limits), expected)


@pytest.mark.parametrize("target", ["float16", "bfloat16", "float32"])
def test_a_float64_beside_a_tie_is_rounded_once(target):
    """Neighbours in the format, from zero to its largest number, and the ties between them."""
    dtype = np.dtype(cases.numpy_dtype(target))
    info, word = ml_dtypes.finfo(dtype), f"u{dtype.itemsize}"
    largest = int(np.array(info.max, dtype).view(word))
    words = np.linspace(0, largest - 1, 5000).astype(word)
    below, above = (it.view(dtype).astype(np.float64) for it in (words, words + 1))
    tie, even = (below + above) / 2, np.where(words % 2, above, below)
    limits = [np.array(float(it)) for it in (info.eps, info.tiny, info.max)]
    for x, expected in (
        (np.nextafter(tie, 0), below),
        (tie, even),
        (np.nextafter(tie, inf), above),
    ):
        cases.assert_same_bits(call("round_to", x, *limits), expected)
