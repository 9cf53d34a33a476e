"""Polynomials, and sums and products that lose nothing to rounding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opgen.kernel.functions.tracing import Operand, Value


def polynomial(x: Value, coefficients: Mapping[int, Sequence[float]]) -> Value:
    """c[0] + c[1] * x + ..., with the coefficients for x's number of bits.

    Terms are joined in pairs (Estrin's scheme), so that a processor can work on several at once.
    The first is added last, which keeps the others' rounding errors small beside it.
    """
    first, *rest = coefficients[x.format.bits]
    terms: list[Operand] = list(rest)
    power = x
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[len(terms) // 2 * 2 :]
        terms = [*((low + power * high).named("terms") for low, high in pairs), *odd_one]
        power = (power * power).named("power")
    return (first + x * terms[0]).named("series")


def exact_sum(larger: Operand, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and what rounding took from it (Dekker)."""
    total = larger + smaller
    return total, smaller - (total - larger)


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product, and what rounding took from it (Dekker)."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Value) -> tuple[Value, Value]:
    """Two numbers that add up to x, each with at most half of its digits (Veltkamp)."""
    spread = x * (2.0 ** (x.format.fraction_bits // 2 + 1) + 1)
    high = spread - (spread - x)
    low = x - high
    return high, low
