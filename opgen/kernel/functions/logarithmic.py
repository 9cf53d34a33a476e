"""The logarithm, and the functions that are made from it.

With x = 2**k * (1 + f) and s = f / (2 + f), log(x) is k * log(2) + 2 * (s + s**3 / 3 + ...).
"""

from __future__ import annotations

from math import inf, nan, sqrt

from opgen.kernel.functions import coefficients, exponential
from opgen.kernel.functions.exact import clip, floor, with_sign
from opgen.kernel.functions.series import exact_product, exact_sum, polynomial
from opgen.kernel.functions.tracing import Function, Value, bits, from_bits, select


def _split(x: Value) -> tuple[Value, Value]:
    """k and f of a positive, finite x, with 1 + f between sqrt(1/2) and sqrt(2)."""
    format_, digits = x.format, x.format.fraction_bits
    is_subnormal = x < 2.0 ** (1 - format_.bias)
    normal = x * select(is_subnormal, 2.0**digits, 1)
    lowest = format_.encode(sqrt(0.5))
    carried = bits(normal) + (format_.encode(1) - lowest)
    f = from_bits((carried & (2**digits - 1)) + lowest) - 1
    # An integer in the low bits of a large power of two adds itself to that.
    offset = 2.0**digits + format_.bias
    biased = from_bits((carried >> digits) | format_.encode(2.0**digits))
    k = biased - select(is_subnormal, offset + digits, offset)
    return k, f


def _log(x: Value, correction: Value | None = None) -> Value:
    log2_high, log2_low = coefficients.LOG_2[x.format.bits]
    k, f = _split(x)
    s = f / (2 + f)
    square = s * s
    half_f_squared = 0.5 * f * f
    least = k * log2_low if correction is None else k * log2_low + correction
    rest = s * (half_f_squared + square * polynomial(square, coefficients.LOG)) + least
    ordinary = k * log2_high + (f - (half_f_squared - rest))
    undefined = select(x == 0, -inf, nan)
    return select(x > 0, select(x < inf, ordinary, x), undefined)


@Function
def log(x: Value) -> Value:
    """The natural logarithm."""
    return _log(x)


@Function
def log1p(x: Value) -> Value:
    """log(1 + x), accurate near 0."""
    rounded, lost = exact_sum(1, x)
    return select(x == 0, x, _log(rounded, lost / rounded))


def _long_log(x: Value) -> tuple[Value, Value]:
    """log(x) as a sum of two numbers, with a dozen more digits than one of them holds."""
    log2_high, log2_low = coefficients.LOG_2[x.format.bits]
    third_high, third_low = coefficients.THIRD[x.format.bits]
    k, f = _split(x)
    divisor, divisor_low = exact_sum(2, f)
    s = f / divisor
    back, back_low = exact_product(s, divisor)
    s_low = (f - back - back_low - s * divisor_low) / divisor

    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(s, square)
    higher = square * polynomial(square, coefficients.LONG_LOG)
    factor, factor_low = exact_sum(third_high, higher + third_low)
    term, term_low = exact_product(cube, factor)
    lows = term_low + cube * factor_low + (cube_low + s * square_low) * factor
    half, half_low = exact_sum(s, term)
    half_rest = half_low + (s_low + s_low * square * (1 + square) + lows)

    rough, rough_low = exact_sum(k * log2_high, half + half)
    return exact_sum(rough, rough_low + (half_rest + half_rest + k * log2_low))


@Function
def pow_(x: Value, y: Value) -> Value:
    """x to the power of y, as exp(y * log(|x|)) with a longer logarithm and product."""
    size = abs(x)
    logarithm, logarithm_low = _long_log(size)
    huge = 2.0 ** (x.format.fraction_bits + 12)  # Enough to overflow every power but those of 1.
    factor = clip(y, -huge, huge)
    product, product_low = exact_product(factor, logarithm)
    bounded = clip(product, *exponential.limits(x.format))
    low = select(bounded == product, product_low + factor * logarithm_low, 0)
    k, head, tail = exponential.reduce(bounded, low)
    ordinary = exponential.scale(1 + (head + tail), k)
    extreme = select(size == 0, select(y < 0, inf, 0), select(y < 0, 0, inf))
    unsigned = select((size > 0) & (size < inf), ordinary, extreme)

    whole, half = floor(y), 0.5 * y
    is_odd = (whole == y) & (floor(half) != half)
    has_no_value = ((x < 0) & (size < inf) & (whole != y)) | (x != x) | (y != y)
    signed = select(is_odd, with_sign(unsigned, x), unsigned)
    return select((y == 0) | (x == 1), 1, select(has_no_value, nan, signed))
