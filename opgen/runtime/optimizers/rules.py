"""An optimizer's description: which of its operator's fields play which role."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..calls import Call
from ..frameworks import is_tensor
from ..operators import Operator
from ..refusals import Mention, reworded
from ..tables import DTYPES
from ..values import is_sequence

Group: TypeAlias = Mapping[str, Any]
"""Its weights under "params", a value for each option, and "state_dtype"."""
Settings: TypeAlias = dict[str, object]
"""A group's options, as plain Python values."""

REQUIRED = object()

SCHEDULED = ("lr", "momentum", "betas")
"""The options that torch's schedulers set. One that has run to its end may have overshot."""


@dataclass(frozen=True)
class Option:
    key: str
    param: int
    default: object = REQUIRED
    per_entry: bool = False


@dataclass(frozen=True, eq=False)
class State:
    key: str
    tensor: int
    init: float | str = 0.0
    """A number, or the key of an option."""
    from_weight: bool = False
    when: str | None = None


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    op: Operator
    weights: int
    grads: int
    options: Sequence[Option]
    states: Sequence[State]
    count: Option | None = None
    sees_sizes: bool = False
    """Whether it may depend on a tensor's size, and so cannot work on a part of one."""
    op_with_masters: Operator | None = None
    """Like `op`, but an element of a master copy starts again from a weight that has changed."""

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return (*(option.key for option in self.options), "state_dtype")

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The keys that a weight's state may have."""
        return tuple(it.key for it in (self.count, *self.states) if it)

    @cached_property
    def _depths(self) -> dict[str, int]:
        """How many sequences deep each option's value is."""
        return {o.key: self.op.params[o.param].converter.depth - o.per_entry for o in self.options}

    def states_due(self, group: Group) -> tuple[State, ...]:
        return tuple(state for state in self.states if not state.when or group[state.when])

    def settings(self, group: Group) -> Settings:
        if missing := [key for key in self.keys if key not in group]:
            raise ValueError(f"{self.name}: a group has no option '{missing[0]}'")
        settings = {key: _plain(group[key], depth) for key, depth in self._depths.items()}
        return settings | {"state_dtype": self.dtype_named(group["state_dtype"])}

    def plain_options(
        self, group: Group, is_kept: Callable[[object], bool] = is_tensor
    ) -> Settings:
        """The options that the group has, as it stores them: plain values, or else tensors."""

        def stored(value: object, depth: int) -> object:
            if is_kept(value):
                return value
            if hasattr(value, "tolist") or not is_sequence(value):
                return _plain(value, depth)
            items = [stored(item, depth - 1) for item in value]
            return items if isinstance(value, list) else tuple(items)

        return {key: stored(group[key], n) for key, n in self._depths.items() if key in group}

    def new_call(self, due: Sequence[State], unbounded: tuple[str, ...]) -> Call:
        """A call for weights with that state, in which those options may be any number."""
        has_copies = any(state.from_weight for state in due)
        op = self.op_with_masters if self.op_with_masters and has_copies else self.op
        call = Call.kept(op, private=tuple(state.tensor for state in due))
        for option in self.options:
            if option.key in unbounded:
                call.plan.waive_bounds(option.param)
        return call

    def check(self, group: Group, unbounded: tuple[str, ...] = ()) -> None:
        """Refuse bad options now. A call without entries has the library judge them."""
        settings = self.settings(group)
        values: list[object] = [1] * len(self.op.params)
        for option in self.options:
            values[option.param] = value = settings[option.key]
            if option.per_entry and _depth(value) > self._depths[option.key]:
                message = f"{option.key} is a sequence, but must be one value for the group"
                raise TypeError(f"{self.name}: {message}")
        if self.count:
            values[self.count.param] = []
        plan = self.new_call((), unbounded).plan
        try:
            plan.set_tensors(
                [[] if t.is_list and not t.optional else None for t in self.op.tensors]
            )
            plan.set_params(self.op.for_c(values))
            plan.check()
        except (TypeError, ValueError) as error:
            raise self.reworded(error, ()) from None

    def reworded(self, error: Exception, positions: Sequence[int]) -> Exception:
        """The operator's error in the class's terms. `positions` are the entries' weights."""
        keys = {self.op.params[it.param].name: it.key for it in (self.count, *self.options) if it}

        def renamed(mention: Mention) -> Mention:
            name, entry = mention
            if name in keys:
                return keys[name], None
            return name, positions[entry] if entry is not None and positions else entry

        return reworded(error, self.name, renamed)

    def dtype_named(self, dtype: object) -> str | None:
        if dtype is None:
            return None
        name = np.dtype(dtype).name if isinstance(dtype, type) else str(dtype)
        if (name := name.removeprefix("torch.")) not in self._state_dtypes:
            raise ValueError(f"{self.name}: state_dtype is {name}, which is not supported")
        return name

    @cached_property
    def _state_dtypes(self) -> set[str | None]:
        names = {row[state.tensor] for row in self.op.combinations for state in self.states}
        return names if names and None not in names else set(DTYPES)


def _plain(value: object, depth: int) -> object:
    """Schedulers and configuration files hand over tensors, NumPy scalars and lists."""
    if value is None or type(value) in (float, bool, int):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
        if not depth and isinstance(value, list) and len(value) == 1:
            value = value[0]
    if isinstance(value, str):
        return str.__str__(value)  # Unlike str(), this gives an enum member's value.
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        with suppress(OverflowError):  # The call refuses it by name.
            return int(value) if isinstance(value, numbers.Integral) else float(value)
    return tuple(_plain(item, depth - 1) for item in value) if is_sequence(value) else value


def _depth(value: object) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, tuple) else 0
