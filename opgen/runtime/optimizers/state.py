"""One weight's state: how it is started, and how a saved one is checked and copied.

Saving goes through `completed` and loading through `restored`. Both walk the rule's own fields, so
neither can forget one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

from ..frameworks import framework_of, is_tensor
from ..refusals import Refusal
from . import block_state, scalars
from .block_state import ORDER
from .hosts import Host, T
from .low_precision import BLOCKS, COUNT
from .rules import Group, Rule, State

WeightState: TypeAlias = dict[str, Any]
"""Tensors and numbers, by the keys of the rule."""


def completed(
    rule: Rule, host: Host[T], group: Group, weight: T, position: int, state: WeightState
) -> WeightState:
    """The state, with all that is due and does not exist yet."""
    rule = rule.for_shape(shape := host.shape(weight))
    settings = rule.settings(group)
    wanted = rule.dtype_named(group["state_dtype"])
    result = state = _recoded(rule, host, weight, position, state, wanted)
    if rule.count:
        # State without a count, as torch's SGD leaves it, is that of a weight already under way.
        begun = any(state.get(it.key) is not None for it in rule.states)
        first = rule.count.default if begun and isinstance(rule.count.default, int) else 1
        result = {rule.count.key: first - 1} | result
    if missing := [it for it in rule.states_due(settings) if state.get(it.key) is None]:
        existing = {it: host.dtype(t) for it in rule.states if (t := state.get(it.key)) is not None}
        wanted = None if existing and wanted != BLOCKS else wanted
        dtypes = combination(rule, host.dtype(weight), position, existing, wanted, missing)
        for it in missing:
            value = cast(float, settings[it.init]) if isinstance(it.init, str) else it.init
            dtype = dtypes[it.tensor] or wanted or host.dtype(weight)
            start = weight if it.from_weight else value
            result[it.key] = _made(rule, host, weight, dtype, start, rule.shape_of(it, shape))
    for it in rule.due(rule.scalars, settings):
        result.setdefault(it.key, scalars.initial(rule, it, settings))
    return result


def _made(
    rule: Rule,
    host: Host[T],
    weight: T,
    dtype: str,
    value: T | float,
    shape: tuple[int, ...] | None = None,
) -> T:
    if rule.kind_of(dtype) == BLOCKS:
        return block_state.encoded(host, weight, dtype, value)
    return host.make(weight, dtype, value, shape)


def _recoded(
    rule: Rule, host: Host[T], weight: T, position: int, state: WeightState, wanted: str | None
) -> WeightState:
    """A copy of the dict, in blocks just if those are wanted, and then in the weight's order."""
    order = block_state.order_of(host, weight) if wanted == BLOCKS else None
    if not rule.has_blocks or state.get(ORDER) == order:
        return dict(state)
    result = {key: value for key, value in state.items() if key != ORDER}
    started = [it for it in rule.states if state.get(it.key) is not None]
    dtypes = combination(rule, host.dtype(weight), position, {}, wanted, started)
    for it in started:
        tensor, dtype = state[it.key], str(dtypes[it.tensor])
        if rule.kind_of(host.dtype(tensor)) == BLOCKS:
            result[it.key] = tensor = block_state.decoded(host, weight, tensor, state[ORDER])
        if host.dtype(tensor) != dtype:
            result[it.key] = _made(rule, host, weight, dtype, tensor)
    return result if order is None else result | {ORDER: order}


def scalar_dtypes(
    rule: Rule, host: Host[T], weights: Sequence[T], states: Sequence[WeightState]
) -> list[str]:
    """For each tensor of the operator, its dtype beside the first of the weights, if any."""
    row: Sequence[str | None] = rule.op.combinations[0]
    if weights and rule.scalars_vary:
        tensors = {
            it: tensor for it in rule.states if (tensor := states[0].get(it.key)) is not None
        }
        existing = {it: host.dtype(tensor) for it, tensor in tensors.items()}
        row = combination(rule, host.dtype(weights[0]), 0, existing)
    return [dtype or "float64" for dtype in row]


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

    def counted(key: str, count: object) -> int:
        count = count.tolist() if hasattr(count, "tolist") else count
        if not (isinstance(count, int | float) and count >= 0 and count % 1 == 0):
            raise refusal(key, "is not a count of steps")
        return int(count)

    rule = rule.for_shape(host.shape(weight))
    result: WeightState = {}
    if rule.count:
        if (count := saved.get(rule.count.key)) is None:
            if not isinstance(rule.count.default, int):
                raise refusal(rule.count.key, "is missing")
            count = rule.count.default - 1
        result[rule.count.key] = counted(rule.count.key, count)
    elif COUNT in saved and COUNT in rule.added_fields:
        result[COUNT] = counted(COUNT, saved[COUNT])
    if rule.has_blocks and ORDER in saved:
        result[ORDER] = block_state.saved_order(host, weight, saved[ORDER])
        if result[ORDER] is None:
            raise refusal(ORDER, f"does not suit its shape, {host.shape(weight)}")

    settings = rule.settings(group)
    for it in rule.scalars:
        if saved.get(it.key) is not None:
            result[it.key] = scalars.restored(rule, it, saved[it.key])
            if result[it.key] is None:
                raise refusal(it.key, "is not a number")
        elif not rule.op.tensors[it.tensor].optional:
            raise refusal(it.key, "is missing")

    dtypes: dict[State, str] = {}
    due = rule.states_due(settings)
    for it in rule.states:
        if (tensor := saved.get(it.key)) is None:
            if it in due:
                raise refusal(it.key, "is missing")
        elif not is_tensor(tensor):
            raise refusal(it.key, "is not a tensor")
        else:
            try:
                dtypes[it] = host.dtype(tensor)
            except Refusal as cause:
                raise refusal(it.key, cause.predicate) from None
            shape, expected, whose = tuple(tensor.shape), host.shape(weight), "the weight has"
            if (fewer := rule.shape_of(it, expected)) is not None:
                expected, whose = fewer, f"for a weight of shape {expected} it must have"
            elif rule.kind_of(dtypes[it]) == BLOCKS and ORDER in result:
                expected, whose = block_state.shape_for(host, weight), "the weight's blocks have"
            elif rule.kind_of(dtypes[it]) == BLOCKS:
                raise refusal(it.key, f"has dtype {dtypes[it]}, but no {ORDER}")
            if shape != expected:
                raise refusal(it.key, f"has shape {shape}, but {whose} shape {expected}")
    if converts:
        dtypes = _suited(rule, host.dtype(weight), dtypes)
    combination(rule, host.dtype(weight), position, dtypes)
    for it, dtype in dtypes.items():
        tensor = saved[it.key]
        if rule.kind_of(dtype) == BLOCKS:
            content = framework_of(tensor).read(tensor)
            result[it.key] = block_state.beside(host, weight, dtype, content)
        else:
            result[it.key] = host.make(weight, dtype, tensor, rule.shape_of(it, host.shape(weight)))
    return _recoded(rule, host, weight, position, result, rule.dtype_named(group["state_dtype"]))


def _suited(rule: Rule, dtype: str, saved: dict[State, str]) -> dict[State, str]:
    """The state's dtypes in the first of the weight's combinations that changes the fewest."""

    def in_row(row: Sequence[str | None]) -> dict[State, str]:
        return {
            it: new if (new := row[it.tensor]) and "float" in new and "float" in old else old
            for it, old in saved.items()
        }

    # A row of blocks would change no floating state, and so seem to suit it best.
    floating = [it.tensor for it, old in saved.items() if "float" in old]
    choices = [
        in_row(row)
        for row in rule.op.combinations
        if row[rule.weights] in (dtype, None)
        and all(rule.kind_of(row[column]) != BLOCKS for column in floating)
    ]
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
        return sum(rule.kind_of(row[it.tensor]) in (wanted, None) for it in new) if wanted else 1

    if rows and matches(best := max(rows, key=matches)):
        return best
    states = [f"{rule.kind_of(name)} {it.key}" for it, name in existing.items()] or [
        f"{wanted} state"
    ]
    beside = f" with {' and '.join(states)}" if existing or wanted else ""
    problem = f"has dtype {dtype}, which is not supported{beside}"
    if rows and wanted:
        problem += "; put it in a group with state_dtype=None"
    raise TypeError(f"{rule.name}: weight {position} {problem}")
