"""Seeded values for an operator's parameters, within their bounds and conditions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgen.diagnostics import OpgenError
from opgen.kernel.evaluate import holds
from opgen.model.library import Operator
from opgen.model.requirements import Requirement
from opgen.model.signature import Bound, Param
from opgen.types import tree
from opgen.types.registry import SCALARS, Family, Scalar, round_to_float32

_ATTEMPTS = 5000
_SPARING_ATTEMPTS = 200
_ATTEMPTS_FOR_AN_ENTRY = 10


def draw(op: Operator, entries: int, random: np.random.Generator) -> dict[str, Any]:
    if not op.requirements:
        return {param.name: _drawn(random, param, entries) for param in op.params}
    first = _solution(op, random)
    varying = [param for param in op.params if param.per_entry and first[param.name] is not None]
    rows = [first]
    while len(rows) < entries:
        tries = (
            first | {it.name: _drawn(random, it, 1) or first[it.name] for it in varying}
            for _ in range(_ATTEMPTS_FOR_AN_ENTRY)
        )
        rows.append(next((row for row in tries if not _unmet(op, row)), first))
    return first | {it.name: [row[it.name][0] for row in rows[:entries]] for it in varying}


def _unmet(op: Operator, values: dict[str, Any]) -> list[Requirement]:
    return [it for it in op.requirements if not holds(it, values)]


def _solution(op: Operator, random: np.random.Generator) -> dict[str, Any]:
    """Values for one entry. A condition that fails gets another for one of its parameters."""
    values = {param.name: _drawn(random, param, 1) for param in op.params}
    # One is spared at first, or the easiest way out, such as a flag that is off, would always win.
    spared = {it: it.params[random.integers(len(it.params))] for it in op.requirements}
    for attempt in range(_ATTEMPTS):
        if not (unmet := _unmet(op, values)):
            return values
        param = unmet[0].params[random.integers(len(unmet[0].params))]
        if attempt < _SPARING_ATTEMPTS and param is spared[unmet[0]]:
            continue
        # Chance alone would not meet an equation, or a limit that is far from the bounds.
        marks = [it.literal for it in unmet[0].nodes if it.literal is not None]
        marks += [x for it in unmet[0].params for x in _numbers(values[it.name])]
        values[param.name] = _drawn(random, param, 1, marks)
        if param.default and random.random() < 0.2:
            default = param.default.value
            values[param.name] = [default] if param.per_entry and default is not None else default
    message = f"found no parameters of '{op.name}' that satisfy {unmet[0].text}"
    raise OpgenError(f"{message}; give them defaults that do")


def _numbers(value: object) -> list[float]:
    if isinstance(value, list | tuple):
        return [number for item in value for number in _numbers(item)]
    return [value] if isinstance(value, int | float) else []


def _drawn(
    random: np.random.Generator, param: Param, entries: int, marks: Sequence[float] = ()
) -> Any:
    length = entries if param.per_entry else param.length
    return _value(random, param.type, length, param.bounds, marks)


def _value(
    random: np.random.Generator,
    type_: tree.Type,
    length: int | None,
    bounds: Sequence[Bound],
    marks: Sequence[float],
) -> Any:
    match type_:
        case tree.Optional(item):
            return _value(random, item, length, bounds, marks) if random.random() < 0.7 else None
        case tree.Tuple() | tree.Shape():
            count = 2 if length is None else length
            return [_value(random, type_.item, None, bounds, marks) for _ in range(count)]
        case tree.Enum(members):
            return members[random.integers(len(members))]
        case Scalar(family=Family.BOOL):
            return bool(random.integers(2))
        case Scalar(family=Family.TEXT):
            return "text"
    assert isinstance(type_, Scalar)
    if marks and random.random() < 0.5:
        return _at_mark(random, type_, bounds, marks[int(random.integers(len(marks)))])
    return _number(random, type_, bounds)


def _at_mark(
    random: np.random.Generator, scalar: Scalar, bounds: Sequence[Bound], mark: float
) -> float:
    """The mark itself or a value beside it, if the parameter can have that."""
    value = float(mark) * float(random.choice([1, 1, 0.5, 2]))
    if abs(value) < 1e30:
        value = int(value) + int(random.integers(-1, 2)) if scalar.is_integer else value
        value = round_to_float32(value) if scalar == SCALARS["float"] else value
        fits = not scalar.is_integer or value in scalar.integers
        if fits and all(bound.admits(value) for bound in bounds):
            return value
    return _number(random, scalar, bounds)


def _number(random: np.random.Generator, scalar: Scalar, bounds: Sequence[Bound]) -> float:
    """A value near the bounds, or near 0 if there are none; now and then a bound or 0 itself."""
    limits = [bound.limit for bound in bounds if math.isfinite(bound.limit)] or [0]
    near = limits[random.integers(len(limits))]
    candidates: list[float]
    if scalar.is_integer:
        nearby = (int(near) + step for step in random.permutation(range(-12, 13)).tolist())
        candidates = [value for value in nearby if value in scalar.integers]
    else:
        reach = min(max(limits) - min(limits), 1) or max(1, abs(near) / 2)
        candidates = [near + step * reach for step in random.uniform(-1, 1, 20).tolist()]
        candidates += [min(limits) / 2 + max(limits) / 2, *(bound.limit for bound in bounds)]
        candidates = [0.0, near] * (random.random() < 0.1) + candidates
        if scalar.bits == 32:
            candidates = list(map(round_to_float32, candidates))
    return next((x for x in candidates if all(bound.admits(x) for bound in bounds)), near)
