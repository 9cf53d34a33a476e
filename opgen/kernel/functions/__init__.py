"""The functions of the kernel language. Each is defined once, in primitives, for all back ends.

None uses a table, a fused multiply-add or the platform's maths library, so each gives the same
bits everywhere. To add one, write its definition and list it here, after those that it calls.
"""

from __future__ import annotations

from types import MappingProxyType

from opgen.kernel.functions.exact import clip, floor, isfinite, isnan, max_, min_, round_to, sign
from opgen.kernel.functions.exponential import exp, expm1, sigmoid, tanh
from opgen.kernel.functions.logarithmic import log, log1p, pow_
from opgen.kernel.functions.special import erf, rsqrt

_EXACT = (isnan, isfinite, min_, max_, clip, sign, floor, round_to)
APPROXIMATIONS = (rsqrt, exp, expm1, sigmoid, tanh, log, log1p, pow_, erf)

FUNCTIONS = MappingProxyType({it.name: it for it in (*_EXACT, *APPROXIMATIONS)})
