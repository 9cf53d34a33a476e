"""What MXNet needs of a library beyond what the loader has checked."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.diagnostics import Problem, Report
from opgen.model.library import Library, Operator
from opgen.model.signature import Field, Param, TensorField, Value
from opgen.mxnet import types
from opgen.types.registry import SCALARS
from opgen.types.tree import Shape, layers


def check_operators(library: Library, report: Report) -> None:
    for op in library.operators:
        for field in op.fields:
            with report.within(f"field '{field.name}' of '{op.name}'").catching():
                _check_field(op, field)


def _check_field(op: Operator, field: Field) -> None:
    if instead := types.objection(field.type):
        raise Problem(field.span, f"MXNet cannot take {field.type}", instead)
    if isinstance(field, TensorField) and (count := op.foreign.counts.get(field.name)):
        if not field.is_list:
            raise Problem(field.span, f"'count' needs a list, not {field.type}")
        if count in (other.name for other in op.fields):
            hint = "callers pass a declared parameter themselves: remove it, or 'count'"
            raise Problem(field.span, f"'count' names the field '{count}'", hint)
    if isinstance(field, Param) and field.default and Shape() in layers(field.type):
        for size in _sizes(field.default.value):
            if size not in SCALARS["int32"].integers:
                hint = "the Shape of MXNet's C++ package holds 32-bit numbers"
                raise Problem(field.span, f"the default's {size} does not fit a Shape", hint)


def _sizes(value: Value) -> Iterator[int]:
    if isinstance(value, tuple):
        for item in value:
            yield from _sizes(item)
    elif isinstance(value, int):
        yield value
