"""The reciprocal square root and the error function."""

from __future__ import annotations

from opgen.kernel.functions import coefficients
from opgen.kernel.functions.exact import at_most, with_sign
from opgen.kernel.functions.series import polynomial
from opgen.kernel.functions.tracing import Function, Value, apply, select
from opgen.model.graph import Op


@Function
def rsqrt(x: Value) -> Value:
    """1 / sqrt(x)."""
    return 1 / apply(Op.SQRT, x)


@Function
def erf(x: Value) -> Value:
    """The error function: a series near 0, and one for the fourth root of 1 - erf(x) elsewhere."""
    split, end = coefficients.ERF_SPLIT[x.format.bits], coefficients.ERF_END[x.format.bits]
    size = abs(x)
    inner = size + size * polynomial(x * x, coefficients.ERF_NEAR)
    beyond = at_most(size, end) - split
    root = polynomial(beyond, coefficients.ERF_FAR)
    square = root * root
    return with_sign(select(size >= split, 1 - square * square, inner), x)
