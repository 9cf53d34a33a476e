"""MXNet's registry to a library: every argument gets a canonical type, or is reported."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from opgen.diagnostics import OpgenError, Problem, Report, Source, Span, quoted, suggest
from opgen.model.bodies import Foreign
from opgen.model.library import Implementation, Library, Operator
from opgen.model.signature import Access, Default, Field, Param, TensorField
from opgen.mxnet import types
from opgen.mxnet.dialect import NAMES
from opgen.mxnet.registry import Argument, Entry, Registry
from opgen.spec import keys
from opgen.spec.nodes import Text
from opgen.types.parser import BadType, parse_type
from opgen.types.tree import Optional, Shape, Tensor, Tuple, Type, innermost

Overrides: TypeAlias = Mapping[str, Type]
"""The types that the user supplies, by "OP.ARG"."""

# The path differs from one build to the next, and the line from one release to the next.
_SOURCE_LINE = re.compile(r"^(?:Defined in |From:).*:L?[0-9]+\s*$", re.MULTILINE)
# MXNet's C++ has "\alpha" and "\beta" in ordinary strings, where they begin with an escape.
_ESCAPES = str.maketrans({"\a": r"\a", "\b": r"\b", "\f": r"\f", "\v": r"\v"})


@dataclass(frozen=True)
class Import:
    library: Library
    """The operators that have no problem."""
    problems: list[str]
    """Each begins with "OP.ARG: " or "OP: "."""
    left_out: list[str]


def read_overrides(texts: Iterable[str]) -> Overrides:
    overrides: dict[str, Type] = {}
    for text in texts:
        if not (parts := re.fullmatch(r"(\w+\.\w+)=(.*)", text)):
            hint = "write it like 'multi_sgd_update.lrs=tuple<float>'"
            raise OpgenError(f"--type {quoted(text)} is not OP.ARG=TYPE; {hint}")
        place = parts[1]
        try:
            type_ = parse_type(parts[2])
        except BadType as error:
            raise OpgenError(f"--type {place}: {error.message}; {error.hint}") from None
        if instead := types.objection(type_):
            raise OpgenError(f"--type {place}: MXNet cannot take {type_}; {instead}")
        if overrides.setdefault(place, type_) != type_:
            raise OpgenError(f"--type {place}: given as both {overrides[place]} and {type_}")
    return overrides


def import_library(
    registry: Registry,
    overrides: Overrides,
    check: Callable[[Library, Report], None],
    *,
    private: bool,
) -> Import:
    """`check` reports what the wrappers' target cannot express."""
    _check_overrides(registry, overrides, private)
    entries = [entry for entry in registry.entries if private or entry.is_public]
    report = Report()
    library = Library(
        name="mxnet",
        version=registry.version,
        doc="The operators of Apache MXNet.",
        implementation=Implementation.MXNET,
        operators=tuple(_operator(entry, overrides, report) for entry in entries),
        span=_place("mxnet"),
        sources=(),
    )
    check(library, report)
    problems = sorted(report.problems, key=lambda problem: problem.span.source.path)
    failed = {problem.span.source.path.partition(".")[0] for problem in problems}
    sound = tuple(op for op in library.operators if op.name.partition(".")[0] not in failed)
    lines = [f"{problem.span.source.path}: {problem.message}" for problem in problems]
    return Import(replace(library, operators=sound), lines, sorted(failed))


def _check_overrides(registry: Registry, overrides: Overrides, private: bool) -> None:
    entries = {entry.name: entry for entry in registry.entries}
    for place in overrides:
        op, _, argument = place.partition(".")
        if op not in entries:
            raise OpgenError(f"--type {place}: no operator '{op}'; {suggest(op, entries)}")
        names = [it.name for it in entries[op].arguments]
        if argument not in names:
            hint = suggest(argument, names) or "it takes none"
            raise OpgenError(f"--type {place}: '{op}' has no argument '{argument}'; {hint}")
        if not (private or entries[op].is_public):
            raise OpgenError(f"--type {place}: '{op}' is not public; add --all")


def contradictions(registry: Registry, overrides: Overrides) -> Iterator[str]:
    """A line for each override that replaces a type which MXNet does give."""
    for entry in registry.entries:
        for argument in entry.arguments:
            if supplied := overrides.get(place := f"{entry.name}.{argument.name}"):
                known = types.canonical(types.Description.of(argument.description).type)
                if known not in (None, supplied):
                    yield f"--type {place}: {supplied} replaces MXNet's own type, {known}"


def _place(name: str) -> Span:
    """There is no file to point into, so a problem is placed by "OP" or "OP.ARG"."""
    return Span(Source(name))


def _operator(entry: Entry, overrides: Overrides, report: Report) -> Operator:
    span = _place(entry.name)
    with report.catching():
        NAMES.read(Text(span, entry.name))
    fields: dict[str, Field] = {}
    for argument in entry.arguments:
        place = f"{entry.name}.{argument.name}"
        with report.catching():
            field = _field(argument, overrides.get(place), _place(place))
            if fields.setdefault(field.name, field) is not field:
                raise Problem(field.span, "declared twice")

    tensors = [field for field in fields.values() if isinstance(field, TensorField)]
    is_counted = entry.count_key and entry.count_key not in fields
    last_list = [tensor.name for tensor in tensors if tensor.is_list and is_counted][-1:]
    counts = dict.fromkeys(last_list, entry.count_key)
    op = Operator(
        name=entry.name,
        doc=_doc(entry.doc, span),
        dtypes=(),
        tensors=tuple(tensors),
        params=tuple(field for field in fields.values() if isinstance(field, Param)),
        span=span,
        origin="",
        body=Foreign((), counts),
    )
    as_registered = replace(op, body=Foreign(tuple(fields))).by_position
    if as_registered == op.by_position:
        return op
    return replace(op, body=Foreign(tuple(field.name for field in as_registered), counts))


def _field(argument: Argument, override: Type | None, span: Span) -> Field:
    name, doc = NAMES.read(Text(span, argument.name)), _doc(argument.doc, span)
    said = types.Description.of(argument.description)
    if (type_ := override or types.canonical(said.type)) is None:
        problem = f"unknown type {quoted(said.type)}" if said.type else "blank type"
        raise Problem(span, f"{problem} (MXNet says {quoted(argument.description)})")
    if isinstance(innermost(type_), Tensor):
        return TensorField(
            name=name, type=type_, doc=doc, each=name, per_entry=False, span=span, access=Access.IN
        )
    # MXNet's tuples have a state of unknown length, which is not the empty one.
    if said.default == "None" and isinstance(type_, Tuple | Shape):
        type_ = Optional(type_)
    param = Param(name=name, type=type_, doc=doc, each=name, per_entry=False, span=span)
    if said.default is None:
        return param
    try:
        return replace(param, default=Default(types.default_value(said.default, type_, span)))
    except Problem as problem:
        raise Problem(span, f"its default does not fit {type_}: {problem.message}") from None


def _doc(text: str, span: Span) -> str:
    lines = _SOURCE_LINE.sub("", text).translate(_ESCAPES).expandtabs(4).splitlines()
    visible = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return keys.read_doc(Text(span, "\n".join(visible)))
