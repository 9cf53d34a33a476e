"""Stochastic rounding is unbiased and independent, and 8-bit blocks have the documented layout."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import optimops
from opgen.kernel import stochastic
from opgen.runtime import blocks
from optimops import Stochastic
from tests import cases
from tests.library.conftest import load_once
from tests.library.support import OPERATORS, instruction_sets, refused
from tests.library.test_against_evaluator import compare

NARROW = Path(__file__).with_name("narrow")
SIZE = 1 << 15
SIGMAS = 5
"""Chance alone goes beyond this once in 1.7 million tries. The seeds are fixed."""
CARRIERS = {"block8": "int8", "ublock8": "uint8"}
NEIGHBOURS = [
    ("float16", 1.0, 1 + 2**-10),
    ("float16", -65472.0, -65504.0),
    ("float16", 3 * 2**-24, 4 * 2**-24),
    ("float16", 0.0, 2**-24),
    ("bfloat16", -1.0, -1 - 2**-7),
    ("bfloat16", 2 - 2**-7, 2.0),
    ("bfloat16", 5 * 2**-133, 6 * 2**-133),
    ("float32", 1.0, 1 + 2**-23),
    ("float32", 2**-149, 2**-148),
    ("block8", -1.625, -1.75),
    ("block8", 2**-111, 2**-110),
    ("ublock8", 1.0, 1.125),
    ("ublock8", 2**-111, 2**-110),
]
"""Values that a dtype holds, with none between them. Every dtype has a subnormal pair."""


@pytest.fixture(scope="module")
def library(private_cache):
    return load_once(NARROW, private_cache)


def stored(library, values, dtype, entries=1, **rounding):
    """What each field of each entry then holds."""
    carrier = CARRIERS.get(dtype)
    shape = blocks.length(values.size) if carrier else values.size
    fields = np.zeros((2, entries, shape), cases.numpy_dtype(carrier or dtype))
    library.narrow([values] * entries, *map(list, fields), rounding=library.Stochastic(**rounding))
    if carrier:
        fields = np.array([[blocks.decode(it, values.size) for it in field] for field in fields])
    return fields.astype(np.float64)


def faults(ups, probability):
    """What is amiss with outcomes by step, seed, field, weight and element."""
    errors = (ups - probability) / np.sqrt(probability * (1 - probability))
    terms = {"mean": errors}
    for axis, name in enumerate(["steps", "seeds", "fields", "weights"]):
        terms[name] = errors.take(0, axis) * errors.take(1, axis)
    for lag in (1, 2, 3, 16, 32, 256, 4096):
        terms[f"elements {lag} apart"] = errors[..., lag:] * errors[..., :-lag]
    terms["a step and an element apart"] = errors[0, ..., 1:] * errors[1, ..., :-1]
    return [name for name, it in terms.items() if abs(it.mean()) * it.size**0.5 > SIGMAS]


@pytest.mark.parametrize(("dtype", "near", "far"), NEIGHBOURS)
@pytest.mark.parametrize("probability", [1 / 64, 5 / 8])
def test_rounding_is_unbiased_and_independent(library, dtype, near, far, probability):
    for precision in ["float64"] + ["float32"] * (dtype != "float32"):
        values = np.full(SIZE, near + probability * (far - near), precision)
        found = np.array(
            [[stored(library, values, dtype, 2, step=n, seed=s) for s in (0, 1)] for n in (1, 2)]
        )
        assert set(np.unique(found)) == {near, far}
        assert faults(found == far, probability) == []


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda it: it * 0.98, "mean"),
        (lambda it: it[[0, 0]], "steps"),
        (lambda it: it[:, [0, 0]], "seeds"),
        (lambda it: it[:, :, [0, 0]], "fields"),
        (lambda it: it[:, :, :, [0, 0]], "weights"),
        (lambda it: it[..., np.arange(SIZE) // 2], "elements 1 apart"),
        (lambda it: it[..., np.arange(SIZE) % 4096], "elements 4096 apart"),
        (lambda it: np.array([it[0], np.roll(it[0], -1, -1)]), "a step and an element apart"),
    ],
)
def test_that_test_finds_a_biased_or_repeating_source(spoil, fault):
    uniform = np.random.default_rng(0).random((2, 2, 2, 2, SIZE))
    assert faults(uniform < 0.625, 0.625) == []
    assert fault in faults(spoil(uniform) < 0.625, 0.625)


def test_the_bits_do_not_repeat_past_2_to_the_32_elements():
    first, later = (stochastic.noise(7, 0, np.arange(SIZE) + n) for n in (0, 2**33))
    assert abs(np.corrcoef(first, later)[0, 1]) * SIZE**0.5 < SIGMAS


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_value_of_the_dtype_stays_as_it_is(library, dtype, precision):
    with np.errstate(invalid="ignore"):
        values = np.arange(2**16, dtype=np.uint16).view(cases.numpy_dtype(dtype)).astype(precision)
        cases.assert_same_bits(stored(library, values, dtype, step=1)[0, 0], values.astype(float))


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_beyond_the_largest_number_rounding_is_to_nearest(library, dtype, precision):
    info = ml_dtypes.finfo(cases.numpy_dtype(dtype))
    largest, place = float(info.max), float(info.eps) * 2.0 ** (info.maxexp - 1)
    for excess, expected in [(0.49, largest), (0.5, np.inf)]:
        values = np.full(1000, -(largest + excess * place), precision)
        assert set(stored(library, values, dtype, step=1).flat) == {-expected}


def test_the_layout_of_blocks():
    values = np.zeros(35, np.float32)
    values[:8] = 1, -1.625, 2**-14, 3 * 2**-17, -np.inf, np.nan, -0.0, 0.5625
    values[32:34] = 1.75, 3 * 2**-16
    signed = optimops.encode_block8(values, rounding=Stochastic(step=1))
    codes = [120, 128 + 125, 8, 3, 128 + 126, 127, 128, 113, *[0] * 24, 118, 3, *[0] * 30]
    assert (signed.dtype, signed.view(np.uint8).tolist()) == ("int8", [*codes, 127 - 17, 127 - 16])

    unsigned = np.empty(33, np.uint8)
    values = np.array([1, 2**-33, 1e-30, 0, -0.0, -1, np.inf, np.nan], np.float32)
    optimops.encode_block8(values, blocks=unsigned, rounding=Stochastic(step=1))
    assert unsigned.tolist() == [248, 1, 1, 0, 0, 255, 254, 255, *[0] * 24, 127 - 33]
    decoded = optimops.decode_block8(np.empty(8, np.float32), unsigned)
    np.testing.assert_equal(decoded, [1, 2**-33, 2**-33, 0, 0, np.nan, np.inf, np.nan])


@pytest.mark.parametrize("dtype", CARRIERS)
def test_values_that_have_been_in_blocks_are_exact(library, dtype):
    random = np.random.default_rng(0)
    exponents = random.uniform(-140, 110, (500, 1)) + random.uniform(-20, 17.99, (500, 32))
    once = stored(library, np.exp2(exponents).reshape(-1), dtype, step=1)[0, 0]
    assert np.isfinite(once).all() and (dtype == "block8" or (once > 0).all())
    assert (stored(library, once, dtype, step=2) == once).all()


@pytest.mark.parametrize("dtype", CARRIERS)
def test_no_finite_value_becomes_infinite_in_blocks(library, dtype):
    values = np.array([1e300, 3.4e38, 1.875 * 2**127] * 50)
    assert set(stored(library, values, dtype, step=1).flat) == {1.875 * 2**127}


@pytest.mark.parametrize("dtype", CARRIERS.values())
def test_any_bytes_decode_alike_in_c_and_numpy(dtype):
    codes, scales = np.tile(np.arange(256), 255), np.repeat(np.arange(255), 8)
    coded = np.append(codes, scales).astype(np.uint8).view(dtype)
    for _ in instruction_sets(optimops):
        found = optimops.decode_block8(np.empty(codes.size, np.float32), coded)
        cases.assert_same_bits(found, blocks.decode(coded, codes.size))


def test_every_pair_of_precision_and_dtype_gives_the_evaluators_bits(library):
    op = cases.operators(NARROW)["narrow"]
    sizes = [0, 1, 31, 33, (3, 87), 4096 + 5]
    for row in op.combinations:
        calls = [cases.build(op, sizes, row, data=data, stochastic=True) for data in cases.DATA]
        compare(library, op, calls)


@pytest.mark.parametrize("name", ["adamw", "lion"])
def test_threads_and_gradients_of_any_dtype_give_the_evaluators_bits(name):
    op = OPERATORS[name]
    for seed, row in enumerate(op.accepted_combinations):
        is_listed = row in op.combinations
        sizes = [1, 17 * 4096 + 3 if is_listed else 300]
        calls = [cases.build(op, sizes, row, seed=seed, data="special", stochastic=True)]
        compare(optimops, op, calls, threads=(1, 3) if is_listed else (1,))


def test_blocks_of_the_wrong_form_are_refused():
    values, rounding = np.ones((5, 7), np.float32), Stochastic(step=1)
    short, spaced = np.ones(35, np.int8), np.ones(132, np.int8)[::2]
    message = (
        "encode_block8: blocks has shape (35,), but in 8-bit blocks it must have shape (66,), "
        "since values has shape (5, 7)"
    )
    with refused(ValueError, message, unchanged=[short]):
        optimops.encode_block8(values, blocks=short, rounding=rounding)
    with refused(
        ValueError, "encode_block8: blocks is strided, but 8-bit blocks must be contiguous"
    ):
        optimops.encode_block8(values, blocks=spaced, rounding=rounding)


def test_a_call_that_writes_blocks_must_ask_for_stochastic_rounding():
    weight, state = np.ones(3, np.float32), np.zeros(33, np.int8)
    optimops.lion([weight], [weight.copy()], [state], rounding=Stochastic(step=1))
    message = "lion: exp_avgs[0] is in 8-bit blocks, so the call must ask for stochastic rounding"
    with refused(ValueError, message, unchanged=[weight, state]):
        optimops.lion([weight], [weight.copy()], [state])


def test_a_bad_rounding_is_refused():
    with refused(
        TypeError, "encode_block8: rounding has type bool, but must be a Stochastic or None"
    ):
        optimops.encode_block8(np.ones(1, np.float32), rounding=True)
    with refused(ValueError, "Stochastic: step is -1, out of range for uint64"):
        Stochastic(step=-1)
