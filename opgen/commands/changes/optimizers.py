"""Changes to an operator's optimizer class."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.commands.changes.effects import BREAKING, COMPATIBLE, Found
from opgen.model.description import init_text
from opgen.model.library import Library, Operator
from opgen.model.signature import Field, Optimizer, State
from opgen.runtime.shapes import has_rank


def optimizer_changes(old_op: Operator, new_op: Operator) -> Found:
    """Those of the operator's own fields have been reported already."""
    old, new = old_op.optimizer, new_op.optimizer
    if old and new:
        if old.name != new.name:
            yield BREAKING, f"optimizer '{old.name}' is renamed to '{new.name}'"
        found = [*_roles(old, new), *_options(old, new), *_states(old, new), *_methods(old, new)]
        found += _state_dtypes(old_op, old, new_op, new)
        yield from ((effect, f"optimizer '{new.name}' {text}") for effect, text in found)
    elif old:
        yield BREAKING, f"optimizer '{old.name}' is removed"
    elif new:
        yield COMPATIBLE, f"optimizer '{new.name}' is added"
        for it in new.states:  # The operator itself checks a `when`.
            if it.when and it.tensor.name in (tensor.name for tensor in old_op.tensors):
                yield BREAKING, f"'{it.tensor.name}' must be passed just when {it.when.each} is on"


def moved_weights(old: Library, new: Library) -> Iterator[tuple[str, str]]:
    """Each operator that takes weights over from another of its class, and a text that says so."""
    classes = {it.name: new.steps_of(it) for _, it in new.optimizers}
    for _, optimizer in old.optimizers:
        before, after = old.steps_of(optimizer), classes.get(optimizer.name, [])
        moves: dict[tuple[str, str], int] = {}
        for rank in range(max(it.ranks[0] for _, it in before + after) + 2):
            was, now = (
                next((op.name for op, it in steps if has_rank(it.weights.shape, rank)), None)
                for steps in (before, after)
            )
            if was and now and was != now and any(op.name == was for op, _ in after):
                moves.setdefault((was, now), rank)
        for (was, now), rank in moves.items():
            yield (
                now,
                f"replaces '{was}' in optimizer '{optimizer.name}' for weights of rank {rank}",
            )


def _roles(old: Optimizer, new: Optimizer) -> Found:
    for role in ("weights", "grads", "step"):
        was, now = (f"'{f.name}'" if (f := getattr(it, role)) else "none" for it in (old, new))
        if was != now:
            yield BREAKING, f"changes {role} from {was} to {now}"
    if old.step and new.step and old.step.name == new.step.name and old.step.each != new.step.each:
        yield BREAKING, f"renames state '{old.step.each}' to '{new.step.each}'"


def _options(old: Optimizer, new: Optimizer) -> Found:
    keys = {option.name: option.each for option in new.options}
    for option in old.options:
        if keys.get(option.name, option.each) != option.each:
            yield BREAKING, f"renames option '{option.each}' to '{keys[option.name]}'"
    was, now = _positions(old), _positions(new)
    is_kept = (len(now) >= len(was) and new.positional >= old.positional) and all(
        a[0] == b[0] or a[1] == b[1] for a, b in zip(was, now, strict=False)
    )
    if not is_kept or len(now) > len(was):
        before, after = (", ".join(each for _, each in it) for it in (was, now))
        effect = COMPATIBLE if is_kept else BREAKING
        yield effect, f"changes its positional options from ({before}) to ({after})"


def _positions(optimizer: Optimizer) -> list[tuple[str, str]]:
    """The name and the `each` of all that either class takes by position."""
    arguments = (*optimizer.options[: optimizer.positional], *optimizer.torch_positional)
    return [(it, it) if isinstance(it, str) else (it.name, it.each) for it in arguments]


def _states(old: Optimizer, new: Optimizer) -> Found:
    if old.eager_state != new.eager_state:  # A distributed checkpoint's keys depend on it.
        yield BREAKING, f"changes eager_state to {str(new.eager_state).lower()}"
    before = {state.tensor.name: state for state in old.states}
    for state in new.states:
        key = state.tensor.each
        if (was := before.get(state.tensor.name)) is None:
            if _is_opted_into(state, old):
                yield COMPATIBLE, f"gains state '{key}', which is off by default"
            elif key not in (it.tensor.each for it in old.states):
                yield BREAKING, f"gains state '{key}', which saved checkpoints lack"
            continue
        if was.tensor.each != key:
            yield BREAKING, f"renames state '{was.tensor.each}' to '{key}'"
        if _identity(was.init) != _identity(state.init):
            yield BREAKING, f"starts '{key}' as {init_text(state)}, not {init_text(was)}"
        if _identity(was.when) != _identity(state.when):
            then, now = (f"when {it.when.each}" if it.when else "always" for it in (was, state))
            yield BREAKING, f"keeps '{key}' {now}, not {then}"
        if was.per_group != state.per_group:
            yield BREAKING, f"keeps '{key}' for the {state.unit}, not the {was.unit}"
        if was.loads_flat and not state.loads_flat:
            yield BREAKING, f"no longer loads a flat '{key}'"
        if state.required_by_step is not None and was.required_by_step is None:
            yield BREAKING, f"refuses a step while '{key}' is zero"


def _methods(old: Optimizer, new: Optimizer) -> Found:
    was, now = ({method.name: method.op for method in it.methods} for it in (old, new))
    for name in was | now:
        if name not in now:
            yield BREAKING, f"loses method '{name}'"
        elif name not in was:
            yield COMPATIBLE, f"gains method '{name}'"
        elif was[name] != now[name]:
            yield BREAKING, f"runs '{now[name]}' for method '{name}', not '{was[name]}'"


def _identity(value: Field | float | None) -> str:
    return f"field {value.name}" if isinstance(value, Field) else repr(value)


def _is_opted_into(state: State, old: Optimizer) -> bool:
    """Whether it exists only by an option that no caller or checkpoint can have turned on."""
    if state.when is None or state.when.name in (option.name for option in old.options):
        return False
    return state.when.default is not None and not state.when.default.value


def _state_dtypes(old_op: Operator, old: Optimizer, new_op: Operator, new: Optimizer) -> Found:
    def defaults(op: Operator, optimizer: Optimizer) -> dict[tuple[str, object], object]:
        """By a state's key and a weight's dtype. The first combination that matches decides."""
        chosen: dict[tuple[str, object], object] = {}
        for row in op.combinations:
            dtypes = dict(zip(op.tensors, row, strict=True))
            for it in optimizer.states:
                chosen.setdefault((it.tensor.each, dtypes[optimizer.weights]), dtypes[it.tensor])
        return chosen

    before = defaults(old_op, old)
    for (key, weight), now in defaults(new_op, new).items():
        if (was := before.get((key, weight))) and now and was != now:
            yield BREAKING, f"keeps '{key}' of {weight or 'any'} weights in {now}, not {was}"
