"""How a direct call asks for stochastic rounding."""

from __future__ import annotations

from dataclasses import dataclass

from .refusals import Refusal
from .values import Integer

EVERY_FIELD = 2**32 - 1
_UINT64 = Integer("uint64", 0, 2**64 - 1)


def counter(value: object, subject: str) -> int:
    """A seed or a step. `subject` is what an error calls it."""
    try:
        return _UINT64.convert(value)
    except Refusal as refusal:
        raise refusal.about(subject) from None


@dataclass(frozen=True, kw_only=True)
class Stochastic:
    """As a call's `rounding`, has each element round up or down at random, without bias.

    The same seed and step give the same random bits, so give each call on a tensor another step.
    """

    step: int
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("step", "seed"):
            object.__setattr__(self, name, counter(getattr(self, name), f"Stochastic: {name}"))
