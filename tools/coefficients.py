"""Derives the constants of the kernel language's functions, and prints them as a Python module.

    python tools/coefficients.py > opgen/kernel/functions/coefficients.py

Each polynomial is a minimax fit by Remez's exchange, weighted by what its error does to the
function's result. Its coefficients are rounded one at a time, and the rest fitted again.
"""

import textwrap
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import mpmath as mp

Real: TypeAlias = Any

mp.mp.prec = 256
DIGITS = {32: 24, 64: 53}
POINTS = 160

TANH_SPLIT = 0.625
ERF_SPLIT = {32: 1.0625, 64: 0.96875}  # The longer series gathers more rounding errors.
ERF_END = {32: 4.0, 64: 6.0}  # From here on, erf rounds to 1.


def rounded(x: Real, digits: int) -> Real:
    with mp.workprec(digits):
        return +x


def remez(xs: Sequence[Real], ys: Sequence[Real], weights: Sequence[Real], terms: int) -> Real:
    """The constant term of the best fit at these points."""
    reference = [(2 * j + 1) * len(xs) // (2 * terms + 2) for j in range(terms + 1)]
    for _ in range(50):
        rows = [
            [*(xs[i] ** power for power in range(terms)), (-1) ** j / weights[i]]
            for j, i in enumerate(reference)
        ]
        *fit, level = mp.lu_solve(mp.matrix(rows), mp.matrix([ys[i] for i in reference]))
        errors = [
            (y - mp.polyval(fit[::-1], x)) * weight
            for x, y, weight in zip(xs, ys, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(level):
            return fit[0]
        # The largest error of each stretch of one sign, less the smallest until enough are left.
        stretches = groupby(enumerate(errors), lambda point: point[1] > 0)
        reference = [max(it, key=lambda point: abs(point[1]))[0] for _, it in stretches]
        while len(reference) > terms + 1:
            sizes = [abs(errors[i]) for i in reference]
            least = sizes.index(min(sizes))
            if len(reference) == terms + 2 or least in (0, len(sizes) - 1):
                del reference[0 if sizes[0] < sizes[-1] else -1]
            else:
                first = least - (sizes[least - 1] < sizes[least + 1])
                del reference[first : first + 2]
    raise ArithmeticError("the fit does not converge")


def fit(
    bits: int,
    terms: int,
    interval: tuple[Real, Real],
    function: Callable[[Real], Real],
    weight: Callable[[Real], Real],
) -> list[Real]:
    low, high = map(mp.mpf, interval)
    xs = [low + (high - low) * mp.sinpi((i + 0.5) / (2 * POINTS)) ** 2 for i in range(POINTS)]
    ys, weights, found = list(map(function, xs)), list(map(weight, xs)), []
    for power in range(terms):
        found.append(rounded(remez(xs, ys, weights, terms - power), DIGITS[bits]))
        ys = [(y - found[-1]) / x for x, y in zip(xs, ys, strict=True)]
        weights = [weight * abs(x) for x, weight in zip(xs, weights, strict=True)]
    return found


def two_parts(x: Real, first_digits: int, bits: int) -> list[Real]:
    high = rounded(x, first_digits)
    return [high, rounded(x - high, DIGITS[bits])]


def atanh_ratio(z: Real) -> Real:
    return mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def constants(bits: int) -> dict[str, tuple[str, list[Real]]]:
    """By name, what each stands for and its numbers."""

    def terms(single: int, double: int) -> int:
        return single if bits == 32 else double

    erf_split = ERF_SPLIT[bits]
    reach = 1.001 * mp.ln2 / 2
    s_squared = (0, 1.001 * (3 - mp.sqrt(8)) ** 2)
    return {
        "LOG_2": (
            "log(2) in two parts. The first times any exponent is exact.",
            two_parts(mp.ln2, terms(16, 42), bits),
        ),
        "THIRD": ("1/3 in two parts.", two_parts(mp.mpf(1) / 3, DIGITS[bits], bits)),
        "EXP": (
            "(exp(r) - 1 - r) / r**2, in r.",
            fit(bits, terms(5, 11), (-reach, reach), lambda r: (mp.expm1(r) - r) / r**2, abs),
        ),
        "TANH": (
            "(tanh(x) / x - 1) / x**2, in x**2.",
            fit(
                bits,
                terms(5, 11),
                (0, TANH_SPLIT**2),
                lambda z: (mp.tanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
                abs,
            ),
        ),
        "LOG": (
            "2 * (atanh(s) / s - 1) / s**2, in s**2.",
            fit(bits, terms(3, 7), s_squared, lambda z: 2 * (atanh_ratio(z) - 1) / z, abs),
        ),
        "LONG_LOG": (
            "(atanh(s) / s - 1 - s**2 / 3) / s**4, in s**2.",
            fit(
                bits,
                terms(3, 8),
                s_squared,
                lambda z: (atanh_ratio(z) - 1 - z / 3) / z**2,
                lambda z: z**2,
            ),
        ),
        "ERF_NEAR": (
            "erf(x) / x - 1, in x**2.",
            fit(
                bits,
                terms(7, 13),
                (0, erf_split**2),
                lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
                lambda z: 1,
            ),
        ),
        "ERF_FAR": (
            "erfc(x) ** (1/4), in x - ERF_SPLIT.",
            fit(
                bits,
                terms(8, 21),
                (0, ERF_END[bits] - erf_split),
                lambda t: mp.root(mp.erfc(t + erf_split), 4),
                lambda t: mp.root(mp.erfc(t + erf_split), 4) ** 3,
            ),
        ),
    }


def main() -> None:
    print(
        '"""Written by tools/coefficients.py. Each table is by the number of bits of a float."""\n'
    )
    print(f"{TANH_SPLIT = }\n{ERF_SPLIT = }\n{ERF_END = }\n\n# fmt: off")
    tables = {bits: constants(bits) for bits in DIGITS}
    for name, (meaning, _) in tables[32].items():
        print(f"# {meaning}\n{name} = {{")
        for bits, table in tables.items():
            texts = [mp.nstr(x, 9) if bits == 32 else repr(float(x)) for x in table[name][1]]
            numbers = textwrap.wrap(f"({', '.join(texts)}),", 90, break_on_hyphens=False)
            print(f"    {bits}: " + "\n         ".join(numbers))
        print("}")


if __name__ == "__main__":
    main()
