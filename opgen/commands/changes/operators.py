"""Changes to a library's operators and their fields."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opgen.commands.changes.effects import BREAKING, COMPATIBLE, RECOMPILE, Effect, Found
from opgen.commands.changes.optimizers import moved_weights, optimizer_changes
from opgen.commands.changes.shapes import shape_changes
from opgen.commands.verification import cases
from opgen.commands.verification.comparison import difference, evaluated
from opgen.kernel.evaluate import holds
from opgen.model.description import fingerprint, former_type, value_text
from opgen.model.graph import PER_ELEMENT, unit_of
from opgen.model.library import Library, Operator
from opgen.model.signature import Bound, Field, Param, TensorField
from opgen.targets.cpp import parameter_order
from opgen.targets.python import rounding_keyword
from opgen.types.registry import Scalar
from opgen.types.tree import Type, innermost, layers


@dataclass(frozen=True)
class Change:
    effect: Effect
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.effect.name.lower():<10}  {self.subject}: {self.text}"


def changes(old: Library, new: Library) -> list[Change]:
    found = []
    if old.name != new.name:
        found.append(Change(BREAKING, old.name, f"the library is renamed to '{new.name}'"))
    if old.implementation is not new.implementation:
        owners = f"{old.implementation.owner} to {new.implementation.owner}"
        found.append(Change(BREAKING, old.name, f"the implementation changes from {owners}"))
    before, after = ({op.name: op for op in library.operators} for library in (old, new))
    added = {name: op for name, op in after.items() if name not in before}
    for name, op in before.items():
        if name in after:
            its = _operator(op, after[name], has_struct=not new.is_foreign)
            found += [Change(effect, name, text) for effect, text in its]
        elif twin := next((other for other in added.values() if _is_twin(op, other)), None):
            found.append(Change(BREAKING, name, f"renamed to '{added.pop(twin.name).name}'"))
        else:
            found.append(Change(BREAKING, name, "removed"))
    found += [Change(BREAKING, name, text) for name, text in moved_weights(old, new)]
    return found + [Change(COMPATIBLE, name, "added") for name in added]


def _is_twin(old: Operator, new: Operator) -> bool:
    return old.fields == new.fields and _computation(old) == _computation(new)


def _operator(old: Operator, new: Operator, has_struct: bool) -> Found:
    found = [*_fields(old, new), *_order(old, new), *_dtypes(old, new), *_requirements(old, new)]
    worst = max((effect for effect, _ in found), default=COMPATIBLE)
    if has_struct and worst is COMPATIBLE and fingerprint(old) != fingerprint(new):
        found.append((RECOMPILE, "the C struct's fingerprint changes"))
    yield from found
    if worst is not BREAKING:
        yield from _rounding(old, new)
    yield from optimizer_changes(old, new)
    yield from _gradient(old, new)
    if old.doc != new.doc:
        yield COMPATIBLE, "the doc changes"
    if old.has_kernel and new.has_kernel:
        if worst is BREAKING or _computation(old) == _computation(new):
            return
        if _agree(old, new):
            yield COMPATIBLE, "the kernel changes, but gives the same results on sample calls"
        else:
            yield BREAKING, "the kernel gives other results"
    elif old.has_kernel:
        yield COMPATIBLE, "hand-written code replaces the kernel; results are not compared"
    elif new.has_kernel:
        yield COMPATIBLE, "a kernel replaces hand-written code; results are not compared"
        free = [t.name for t in new.tensors if new.axes(t) == PER_ELEMENT]
        free = [t.name for t in old.tensors if t.name in free and not t.like]
        if len(free) > 1:
            yield BREAKING, f"{', '.join(free)} must have one shape"


def _gradient(old: Operator, new: Operator) -> Found:
    """The backward operators themselves are compared like any others."""
    was, now = (op.backward and op.backward.op for op in (old, new))
    if was and not now:
        yield BREAKING, "no longer has a gradient"
    elif was != now:
        yield COMPATIBLE, f"{'now takes its' if was else 'gains a'} gradient from '{now}'"


def _fields(old: Operator, new: Operator) -> Found:
    before, renamed = {field.name: field for field in old.fields}, _renamed(old, new)
    for field in new.fields:
        if (was := before.pop(renamed.get(field.name, field.name), None)) is None:
            if field.default if isinstance(field, Param) else field.optional:
                yield RECOMPILE, f"'{field.name}' is added, and may be left out"
            else:
                yield BREAKING, f"'{field.name}' is added, and is required"
        elif was.name != field.name:
            yield BREAKING, f"'{was.name}' is renamed to '{field.name}'"
        else:
            found = _field(old, was, new, field)
            yield from ((effect, f"'{field.name}' {text}") for effect, text in found)
    yield from ((BREAKING, f"'{name}' is removed") for name in before)


def _renamed(old: Operator, new: Operator) -> dict[str, str]:
    """The old name of each new field that has the place and the type of one that is gone."""
    shared = {field.name for field in old.fields} & {field.name for field in new.fields}
    pairs = [
        *zip(old.tensors, new.tensors, strict=False),
        *zip(old.params, new.params, strict=False),
    ]
    return {b.name: a.name for a, b in pairs if a.type == b.type and not {a.name, b.name} & shared}


def _field(old_op: Operator, old: Field, new_op: Operator, new: Field) -> Found:
    if old.type != new.type:
        # Dtypes are compared apart, and enums' members are known to callers by name.
        forms = {_form(field.type) for field in (old, new)}
        was, now = (getattr(innermost(field.type), "members", ()) for field in (old, new))
        fits = len(forms) == 1 and set(was) <= set(now)
        text = f"changes type from {old.type} to {new.type}"
        if not fits:
            yield BREAKING, text
            return
        yield _retyped(old, new, text)
    if old.per_entry != new.per_entry:
        yield BREAKING, f"{'now' if new.per_entry else 'no longer'} has one value per entry"
    if isinstance(old, TensorField) and isinstance(new, TensorField):
        yield from _tensor(old_op, old, new_op, new)
    if isinstance(old, Param) and isinstance(new, Param):
        yield from _param(old, new)
    if old.doc != new.doc:
        yield COMPATIBLE, "has another doc"


def _retyped(old: Field, new: Field, text: str) -> tuple[Effect, str]:
    """For a change of type that callers' source does not feel."""
    if isinstance(old, TensorField) and isinstance(new, TensorField):
        if former_type(old) == former_type(new):
            return COMPATIBLE, text
        if isinstance(old.dtype, str) and isinstance(new.dtype, str):
            key = f"formerly: {old.formerly or old.dtype}"
            return RECOMPILE, f"{text}; give it '{key}' to keep compiled callers working"
    return RECOMPILE, text


def _form(type_: Type) -> tuple[object, ...]:
    return tuple(layer if isinstance(layer, Scalar) else type(layer) for layer in layers(type_))


def _tensor(old_op: Operator, old: TensorField, new_op: Operator, new: TensorField) -> Found:
    if old.access != new.access:
        yield BREAKING, f"changes access from {old.access} to {new.access}"
    if old_op.foreign.counts.get(old.name) != (count := new_op.foreign.counts.get(new.name)):
        yield BREAKING, f"is counted in '{count}'" if count else "is no longer counted"
    yield from shape_changes(old_op, old, new_op, new)
    strided = new_op.has_kernel or new.strided  # A kernel takes any strides.
    if strided != (old_op.has_kernel or old.strided):
        yield (COMPATIBLE, "may be strided") if strided else (BREAKING, "must be contiguous")
    was, now = old_op.model_of(old), new_op.model_of(new)
    if was and not now and old.access == new.access:
        yield BREAKING, "must be passed"
    elif new.like and new.like != (was and was.name):
        yield BREAKING, f"is like '{new.like}'"
    axes = new_op.axes(new)
    if axes is not None and old_op.has_kernel and old_op.axes(old) != axes:
        yield BREAKING, f"now holds one value per {unit_of(axes)}"


def _param(old: Param, new: Param) -> Found:
    if old.length != new.length:
        yield (
            (BREAKING, f"must have length {new.length}")
            if new.length
            else (RECOMPILE, "may have any length")
        )
    was, now = (p.default and value_text(p.default.value, p.type) for p in (old, new))
    if was is None and now is not None:
        yield COMPATIBLE, f"gains the default {now}"
    elif was != now:
        yield BREAKING, f"changes default from {was} to {now}" if now else "loses its default"
    if old.bounds != new.bounds:
        texts = [f"{b.relation.phrase} {value_text(b.limit, new.type)}" for b in new.bounds]
        limits = " and ".join(texts) or "any value"
        if all(_follows(bound, old) for bound in new.bounds):
            is_same = all(_follows(bound, new) for bound in old.bounds)
            yield COMPATIBLE, f"has {'equivalent' if is_same else 'looser'} bounds: {limits}"
        else:
            yield BREAKING, f"has tighter bounds: {limits}"


def _follows(bound: Bound, param: Param) -> bool:
    """Whether every value that the parameter allows satisfies the bound."""
    scalar, is_lower = innermost(param.type), bound.relation.symbol[0] == ">"
    assert isinstance(scalar, Scalar)
    extremes = scalar.integers if scalar.is_integer else (-math.inf, math.inf)
    if bound.admits(extremes[0 if is_lower else -1]):
        return True
    for other in param.bounds:
        if (other.relation.symbol[0] == ">") == is_lower:
            is_open = not other.admits(other.limit)
            nearest = other.limit + (is_open and scalar.is_integer) * (1 if is_lower else -1)
            if bound.admits(nearest) or (is_open and other.limit == bound.limit):
                return True
    return False


def _requirements(old: Operator, new: Operator) -> Found:
    """Conditions are compared as text, so one that is merely reworded counts as new."""
    before, after = (
        {(it.text.replace(" ", ""), *(p.name for p in it.params)): it for it in op.requirements}
        for op in (old, new)
    )
    left_out = {
        p.name: p.default.value for p in new.params if p.default and p.name not in old.positions
    }
    for key, requirement in after.items():
        if key not in before:
            effect = COMPATIBLE if holds(requirement, left_out) else BREAKING
            yield effect, f"now requires {requirement.text}"
    gone = (it for key, it in before.items() if key not in after)
    yield from ((COMPATIBLE, f"no longer requires {it.text}") for it in gone)


def _order(old: Operator, new: Operator) -> Found:
    shared = {field.name for field in old.fields} & {field.name for field in new.fields}

    def names(fields: tuple[Field, ...]) -> list[str]:
        return [field.name for field in fields if field.name in shared]

    before, after = names(old.tensors), names(new.tensors)
    if before != after and set(before) == set(after):
        yield BREAKING, f"the tensors are reordered to {', '.join(after)}"
        return
    listings = (op.by_position if op.foreign.order else parameter_order(op) for op in (old, new))
    was, now = ([f for f in listing if isinstance(f, Param)] for listing in listings)
    # A parameter that is new and required, renamed or gone has been reported already.
    renamed = _renamed(old, new)
    kept = [p.name for p in now if p.name in shared or (p.default and p.name not in renamed)]
    expected = [p.name for p in was if p.name in kept]
    if kept[: len(expected)] != expected:
        yield BREAKING, f"parameters move, and C++ passes them by position: {', '.join(kept)}"
    elif (old.foreign.order or new.foreign.order) and names(old.by_position) != names(
        new.by_position
    ):
        listed = ", ".join(field.name for field in new.by_position)
        yield BREAKING, f"fields move, and C++ passes them by position: {listed}"


def _dtypes(old: Operator, new: Operator) -> Found:
    shared = [t.name for t in old.tensors if t.name in {tensor.name for tensor in new.tensors}]

    def rows(op: Operator, its: Sequence[cases.Combination]) -> list[tuple[str, ...]]:
        columns = [op.positions[name] for name in shared]
        return list(dict.fromkeys(tuple(str(row[c] or "any") for c in columns) for row in its))

    def uncovered(some: list[tuple[str, ...]], by: list[tuple[str, ...]]) -> Iterator[str]:
        for row in some:
            if not any(
                all(b in (a, "any") for a, b in zip(row, other, strict=True)) for other in by
            ):
                yield ", ".join(
                    f"{name} = {dtype}" for name, dtype in zip(shared, row, strict=True)
                )

    def only_in(op: Operator, other: Operator) -> list[str]:
        """Gradients' further dtypes come and go with a listed row, which then speaks for them."""
        accepted = rows(other, other.accepted_combinations)
        listed = list(uncovered(rows(op, op.combinations), accepted))
        return listed or list(uncovered(rows(op, op.other_gradients), accepted))

    yield from ((BREAKING, f"no longer takes {text}") for text in only_in(old, new))
    yield from ((COMPATIBLE, f"also takes {text}") for text in only_in(new, old))


def _rounding(old: Operator, new: Operator) -> Found:
    was, now = rounding_keyword(old), rounding_keyword(new)
    if was and not now:
        yield BREAKING, "can no longer round stochastically"
    elif was and was != now:
        yield BREAKING, f"stochastic rounding is asked for with '{now}', where it was '{was}'"


def _computation(op: Operator) -> object:
    names = {field.name: field.each for field in op.fields}
    return op.has_kernel and op.kernel.source, names, op.axis_names


def _agree(old: Operator, new: Operator) -> bool:
    """Whether calls that were valid give the same results, on seeded samples."""
    absent = {tensor.name: None for tensor in new.tensors}
    for seed, combination in enumerate(old.combinations * -(-24 // len(old.combinations))):
        for data in cases.DATA:
            for arguments in cases.calls(old, [3, 67], combination, seed=seed, data=data):
                if difference(old, evaluated(new, absent | arguments), evaluated(old, arguments)):
                    return False
    return True
