"""The options that every class has for rounding stochastically, whatever its spec says."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import NamedTuple

from ..refusals import Refusal
from ..rounding import counter
from ..values import Bool

BLOCKS = "block8"
"""As a `state_dtype`, it stands for both dtypes of blocks."""
COUNT = "rounding_step"
"""The key of a weight's count of steps, if the operator has none and the random bits need one."""


class Rounding(NamedTuple):
    """That of a group which needs random bits."""

    is_stochastic: bool
    seed: int
    in_blocks: bool


class RoundingKeys(NamedTuple):
    """A group has these only if it uses them, so that other state dicts are as torch's."""

    stochastic: str
    seed: str

    @classmethod
    def beside(cls, taken: Container[str]) -> RoundingKeys:
        """A spec's own options keep their names."""
        names = ["stochastic_rounding", "seed"]
        while any(name in taken for name in names):
            names = [name + "_" * (name in taken) for name in names]
        return cls(*names)

    def read(self, name: str, group: Mapping[str, object], state_dtype: object) -> Rounding | None:
        """`name` is the class's."""
        try:
            is_stochastic = bool(Bool().convert(group.get(self.stochastic, False)))
        except Refusal as refusal:
            raise refusal.about(f"{name}: {self.stochastic}") from None
        seed = counter(group.get(self.seed, 0), f"{name}: {self.seed}")
        rounding = Rounding(is_stochastic, seed, state_dtype == BLOCKS)
        return rounding if rounding.is_stochastic or rounding.in_blocks else None

    def options(self, rounding: Rounding | None) -> dict[str, object]:
        """As they are saved."""
        return dict(zip(self, rounding, strict=False)) if rounding else {}

    def loaded(self, saved: Mapping[str, object], own: Mapping[str, object]) -> dict[str, object]:
        """The saved options. A group keeps its blocks, and any rounding that they leave open."""
        options = {key: own[key] for key in self if key in own} | dict(saved)
        if own.get("state_dtype") == BLOCKS:
            options["state_dtype"] = BLOCKS
        return options

    def without_defaults(self, options: Mapping[str, object]) -> dict[str, object]:
        unused = {self.stochastic: False, self.seed: 0}
        return {
            key: value
            for key, value in options.items()
            if not (key in unused and type(value) is type(unused[key]) and not value)
        }


def without_blocks(group: Mapping[str, object]) -> dict[str, object]:
    """The options with which the group's state would be floats."""
    return {**group, "state_dtype": None} if group.get("state_dtype") == BLOCKS else dict(group)
