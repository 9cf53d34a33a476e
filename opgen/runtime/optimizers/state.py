"""One weight's state: how it is started, and how a saved one is checked and copied.

Saving goes through `completed` and loading through `restored`. Both walk the rule's own fields, so
neither can forget one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar, cast

from ..frameworks import is_tensor
from ..refusals import Refusal
from .rules import Group, Rule, State

T = TypeVar("T")
WeightState: TypeAlias = dict[str, Any]
"""Tensors and numbers, by the keys of the rule."""


class Host(ABC, Generic[T]):
    """How one family of classes deals with its tensors."""

    @abstractmethod
    def dtype(self, tensor: T) -> str: ...

    @abstractmethod
    def shape(self, tensor: T) -> tuple[int, ...]: ...

    @abstractmethod
    def make(self, weight: T, dtype: str, value: T | float) -> T:
        """A new tensor beside the weight and in its layout, filled from a number or a tensor."""

    def local(self, tensors: Sequence[object]) -> Sequence[object]:
        """The parts of the tensors that this process holds."""
        return tensors

    def is_sharded(self, weight: T) -> bool:
        return False


def completed(
    rule: Rule, host: Host[T], group: Group, weight: T, position: int, state: WeightState
) -> WeightState:
    """The state, with all that is due and does not exist yet."""
    settings = rule.settings(group)
    result = dict(state)
    if rule.count:
        # State without a count, as torch's SGD leaves it, is that of a weight already under way.
        begun = any(state.get(it.key) is not None for it in rule.states)
        first = rule.count.default if begun and isinstance(rule.count.default, int) else 1
        result = {rule.count.key: first - 1} | result
    if missing := [it for it in rule.states_due(settings) if state.get(it.key) is None]:
        existing = {it: host.dtype(t) for it in rule.states if (t := state.get(it.key)) is not None}
        wanted = None if existing else rule.dtype_named(group["state_dtype"])
        dtypes = combination(rule, host.dtype(weight), position, existing, wanted, missing)
        for it in missing:
            value = cast(float, settings[it.init]) if isinstance(it.init, str) else it.init
            dtype = dtypes[it.tensor] or wanted or host.dtype(weight)
            result[it.key] = host.make(weight, dtype, weight if it.from_weight else value)
    return result


def restored(
    rule: Rule,
    host: Host[T],
    group: Group,
    weight: T,
    position: int,
    saved: WeightState,
    converts: bool = False,
) -> WeightState:
    """A copy of the rule's fields of a saved state, each in the dtype that it was saved in.

    Floating state that does not suit the weight is refused, unless `converts`.
    """

    def refusal(key: str, predicate: str) -> ValueError:
        return ValueError(f"{rule.name}: the saved {key} of weight {position} {predicate}")

    result: WeightState = {}
    if rule.count:
        if (count := saved.get(rule.count.key)) is None:
            if not isinstance(rule.count.default, int):
                raise refusal(rule.count.key, "is missing")
            count = rule.count.default - 1
        count = count.tolist() if hasattr(count, "tolist") else count
        if not (isinstance(count, int | float) and count >= 0 and count % 1 == 0):
            raise refusal(rule.count.key, "is not a count of steps")
        result[rule.count.key] = int(count)

    dtypes: dict[State, str] = {}
    due = rule.states_due(rule.settings(group))
    for it in rule.states:
        if (tensor := saved.get(it.key)) is None:
            if it in due:
                raise refusal(it.key, "is missing")
        elif not is_tensor(tensor):
            raise refusal(it.key, "is not a tensor")
        elif (shape := tuple(tensor.shape)) != (expected := host.shape(weight)):
            raise refusal(it.key, f"has shape {shape}, but the weight has shape {expected}")
        else:
            try:
                dtypes[it] = host.dtype(tensor)
            except Refusal as cause:
                raise refusal(it.key, cause.predicate) from None
    if converts:
        dtypes = _suited(rule, host.dtype(weight), dtypes)
    combination(rule, host.dtype(weight), position, dtypes)
    return result | {it.key: host.make(weight, dtypes[it], saved[it.key]) for it in dtypes}


def _suited(rule: Rule, dtype: str, saved: dict[State, str]) -> dict[State, str]:
    """The state's dtypes in the first of the weight's combinations that changes the fewest."""

    def in_row(row: Sequence[str | None]) -> dict[State, str]:
        return {
            it: new if (new := row[it.tensor]) and "float" in new and "float" in old else old
            for it, old in saved.items()
        }

    choices = [in_row(row) for row in rule.op.combinations if row[rule.weights] in (dtype, None)]
    return max(choices, key=lambda choice: len(choice.items() & saved.items()), default=saved)


def combination(
    rule: Rule,
    dtype: str,
    position: int,
    existing: Mapping[State, str],
    wanted: str | None = None,
    new: Sequence[State] = (),
) -> Sequence[str | None]:
    """The first that suits the weight and its state, and gives most of `new` the wanted dtype."""
    wanted = wanted if new else None
    columns = {rule.weights: dtype} | {it.tensor: name for it, name in existing.items()}
    rows = [r for r in rule.op.combinations if all(r[c] in (d, None) for c, d in columns.items())]

    def matches(row: Sequence[str | None]) -> int:
        return sum(row[it.tensor] in (wanted, None) for it in new) if wanted else 1

    if rows and matches(best := max(rows, key=matches)):
        return best
    states = [f"{name} {it.key}" for it, name in existing.items()] or [f"{wanted} state"]
    beside = f" with {' and '.join(states)}" if existing or wanted else ""
    problem = f"has dtype {dtype}, which is not supported{beside}"
    raise TypeError(f"{rule.name}: weight {position} {problem}")
