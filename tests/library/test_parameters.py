"""A parameter reaches C exactly, or is refused by name."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import optimops
from tests.library.support import ones, refused, run_python, with_decimal_comma

FLOAT_MAX = (2 - 2**-23) * 2.0**127


def echo(probe, which, **values):
    out = np.zeros(1)
    probe.echo(out, which=which, **values)
    return out.item()


def test_defaults_arrive(probe):
    expected = {
        "i32": -(2**31),
        "i64": 2**32 + 5,
        "u32": 2**32 - 1,
        "u64": 2.0**64,
        "f32": 13421773 / 2**27,
        "f64": 0.1 + 0.2,
        "flags": 2,
        "maybe": -1,
    }
    assert {name: echo(probe, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("i32", 2**31 - 1, 2**31 - 1),
        ("i32", np.int8(-3), -3),
        ("i64", 2**32 + 5, 2**32 + 5),
        ("i64", -(2**63), -(2**63)),
        ("i64", np.array(7), 7),
        ("u32", 2**31, 2**31),
        ("u64", np.uint64(2**63), 2**63),
        ("f32", 1 + 2**-24, 1),
        ("f32", 1 + 3 * 2**-24, 1 + 2**-22),
        ("f32", 3.4028235e38, FLOAT_MAX),
        ("f32", 1e-45, 2**-149),
        ("f32", -math.inf, -math.inf),
        ("f32", ones((), dtype="bfloat16")[0][()], 1),
        ("f64", 5e-324, 5e-324),
        ("f64", -0.0, -0.0),
        ("f64", 3, 3),
        ("f64", Fraction(1, 4), 0.25),
        ("f64", np.float32(0.1), 13421773 / 2**27),
        ("maybe", 0.0, 0),
        ("maybe", None, -1),
    ],
)
def test_values_arrive(probe, name, value, expected):
    assert echo(probe, name, **{name: value}).hex() == float(expected).hex()


@pytest.mark.parametrize("low", [False, True])
@pytest.mark.parametrize("high", [np.False_, np.True_])
def test_neighbouring_flags_arrive(probe, low, high):
    assert echo(probe, "flags", low=low, high=high) == low + 2 * high


@pytest.mark.parametrize(
    ("name", "value", "kind", "predicate"),
    [
        ("i32", 2**31, ValueError, "is 2147483648, out of range for int32"),
        ("i32", -(2**31) - 1, ValueError, "is -2147483649, out of range for int32"),
        ("i64", 2**63, ValueError, "is 9223372036854775808, out of range for int64"),
        ("u32", -1, ValueError, "is -1, out of range for uint32"),
        ("u64", 2**64, ValueError, "is 18446744073709551616, out of range for uint64"),
        ("i32", 1.5, TypeError, "has type float, but must be an integer"),
        ("i32", True, TypeError, "has type bool, but must be an integer"),
        ("f32", 1e39, ValueError, "is 1e+39, out of range for float"),
        ("f32", -1e39, ValueError, "is -1e+39, out of range for float"),
        ("f32", math.nan, ValueError, "is NaN, but must be a number"),
        ("f64", 2**1024, ValueError, "is an integer, out of range for double"),
        ("f64", "0.5", TypeError, "has type str, but must be a number"),
        ("f64", 1j, TypeError, "has type complex, but must be a number"),
        ("f64", None, TypeError, "is None, but must be a number"),
        ("f64", np.ones(2), TypeError, "has type ndarray, but must be a number"),
        ("maybe", math.nan, ValueError, "is NaN, but must be a number"),
        ("low", "no", TypeError, "has type str, but must be True or False"),
        ("low", 2, ValueError, "is 2, but must be True or False"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_that_its_type_cannot_hold(probe, name, value, kind, predicate):
    out = np.zeros(1)
    with refused(kind, f"echo: {name} {predicate}", [out]):
        probe.echo(out, which="flags", **{name: value})


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ({"steps": 0}, ValueError, "steps is 0, but must be at least 1"),
        ({"steps": [1, -4]}, ValueError, "steps[1] is -4, but must be at least 1"),
        ({"steps": [1, 2.0]}, TypeError, "steps[1] has type float, but must be an integer"),
        ({"steps": [1, 2**63]}, ValueError, f"steps[1] is {2**63}, out of range for int64"),
        ({"lrs": [0.1, math.nan]}, ValueError, "lrs[1] is NaN, but must be a number"),
        ({"lrs": [1]}, ValueError, "lrs has length 1, but must have length 2, one value per entry"),
        ({"lrs": []}, ValueError, "lrs has length 0, but must have length 2, one value per entry"),
        ({"lrs": {0.1, 0.2}}, TypeError, "lrs has type set, but must be a number"),
        ({"betas": (0.9, 1)}, ValueError, "betas[1] is 1.0, but must be below 1.0"),
        ({"betas": (0.9,)}, ValueError, "betas has length 1, but must have length 2"),
        ({"betas": 0.9}, TypeError, "betas has type float, but must be a sequence"),
        ({"eps": -5e-324}, ValueError, "eps is -5e-324, but must be at least 0.0"),
    ],
)
def test_bounds_and_lengths(values, kind, message):
    lists = [ones(2, 2) for _ in range(4)]
    with refused(kind, f"adamw: {message}", [array for arrays in lists for array in arrays]):
        optimops.adamw(*lists, **{"steps": 1} | values)


def test_a_float_too_large_within_a_tuple():
    with refused(ValueError, "multi_sgd_update: wds[1] is 1e+39, out of range for float"):
        optimops.multi_sgd_update(ones(1, 1), ones(1, 1), lrs=1, wds=[0.0, 1e39])


def test_an_enum_takes_only_its_members(kernels):
    choices = "but must be one of 'plain', 'signed', 'scaled'"
    with refused(ValueError, f"options: mode is 'Plain', {choices}"):
        kernels.options([], [], lrs=1, mode="Plain")
    with refused(TypeError, f"options: mode has type int, {choices}"):
        kernels.options([], [], lrs=1, mode=0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"seed": 0}, "seed is 0, but must be above 0"),
        ({"seed": 2**64 - 1}, f"seed is {2**64 - 1}, but must be at most {2**64 - 2}"),
        ({"count": 2**53 + 1}, f"count is {2**53 + 1}, but must be below {2**53 + 1}"),
        ({"pads": [[], [0, 1, -2]]}, "pads[1][2] is -2, but must be at least 0"),
        ({"single": 0.1}, "single is 0.1, but must be at most 0.0"),
        ({"label": "a\0"}, "label holds a NUL character, which would end it in C"),
        ({"label": "\ud800"}, "label holds a lone surrogate, which UTF-8 lacks"),
    ],
)
def test_wide_integers_nested_tuples_and_strings(probe, values, message):
    with refused(ValueError, f"unwritten: {message}"):
        probe.unwritten(np.ones((1, 1)), **values)


def test_values_on_the_right_side_of_a_bound_pass(probe):
    with pytest.raises(NotImplementedError):
        probe.unwritten(np.ones((1, 1)), seed=2**64 - 2, count=2**53, single=-0.0, label="β₂")


@given(value=st.floats(min_value=0, exclude_min=True))
def test_messages_write_a_double_as_python_does(probe, value):
    with refused(ValueError, f"unwritten: double is {value!r}, but must be at most 0.0"):
        probe.unwritten(np.ones((1, 1)), double=value)


def test_messages_write_every_power_of_two_with_the_fewest_digits(probe):
    for value in (2.0**power for power in range(-1074, 1024)):
        with refused(ValueError, f"unwritten: double is {value!r}, but must be at most 0.0"):
            probe.unwritten(np.ones((1, 1)), double=value)
    for value in (2.0**power for power in range(-149, 128)):
        shortest = float(str(np.float32(value)))
        with refused(ValueError, f"unwritten: single is {shortest!r}, but must be at most 0.0"):
            probe.unwritten(np.ones((1, 1)), single=value)


@pytest.mark.parametrize(
    "convert",
    [tuple, iter, np.array, np.float16, lambda values: [np.float32(value) for value in values]],
)
def test_a_tuple_may_be_any_ordered_collection(convert):
    weights = ones(1, 1)
    optimops.multi_sgd_update(iter(weights), tuple(ones(1, 1)), lrs=convert([0.5, 2]), wds=0)
    assert [w.item() for w in weights] == [0.5, -1]


def test_a_locale_with_a_decimal_comma_changes_nothing(tmp_path):
    script = """
        import locale, numpy as np, optimops
        locale.setlocale(locale.LC_NUMERIC, "comma")
        w = np.zeros(1)
        optimops.multi_sgd_update([w], [np.ones(1)], lrs=0.375, wds=0)
        print(locale.str(0.5), w.item())
        try:
            optimops.adamw([], [], [], [], steps=1, eps=-0.30000000000000004)
        except ValueError as error:
            print(error)
    """
    assert run_python(script, env=with_decimal_comma(tmp_path)).splitlines() == [
        "0,5 -0.375",
        "adamw: eps is -0.30000000000000004, but must be at least 0.0",
    ]
