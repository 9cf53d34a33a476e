"""The view of `op.h`, whose names and types are those that code for mxnet-cpp already uses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

from opgen.diagnostics import Report
from opgen.model.library import Library, Operator
from opgen.model.naming import Claim, Reserved, report_collisions
from opgen.model.signature import Field, Param, TensorField, Value
from opgen.mxnet.checks import check_operators
from opgen.mxnet.types import cpp_type
from opgen.targets import docs
from opgen.targets.c import names
from opgen.targets.common.base import WIDTH, File, Target, render, wrap
from opgen.targets.common.resources import TEMPLATES
from opgen.types.registry import Family, Scalar
from opgen.types.tree import Enum, Optional, Shape, Tuple, Type, required

_USED = "Operator Shape Symbol dmlc index_t mx_float mxnet nnvm op_detail std"
# Unlike in our own headers, capitals stay as they are: callers write RNN and LRN.
_FUNCTIONS = Reserved(names.FIELDS.words).plus(f"{_USED} Context Executor NDArray Optimizer")
_PARAMETERS = names.FIELDS.plus(f"{_USED} symbol_name")
_NAME = "const std::string& symbol_name"


@dataclass(frozen=True)
class EnumView:
    name: str
    doc: str
    members: list[str]


@dataclass(frozen=True)
class OperatorView:
    name: str
    enums: list[EnumView]
    doc: str
    named: str
    """The signature that begins with the symbol's name."""
    steps: list[str]
    """The calls that give an `Operator` its parameters and inputs."""
    unnamed: str
    forwarding: str


def _files(library: Library) -> Iterator[File]:
    yield File("op.h", partial(_header, library))


def _header(library: Library) -> str:
    title = f"@file\n{library.name} {library.version}"
    return render(
        "mxnet/op.h",
        doc=names.doc_comment(f"{title}\n\n{names.plain_prose(library.doc)}".strip()),
        support=(TEMPLATES / "mxnet" / "text.h").read_text(encoding="utf-8").rstrip(),
        operators=[_view(op) for op in library.operators],
    )


def _view(op: Operator) -> OperatorView:
    function = _FUNCTIONS.spell(op.name)
    lines = wrap(names.plain_prose(op.doc), WIDTH - 3) + [""] * bool(op.doc)
    lines.append("@param symbol_name The name of the new symbol.")
    for field in op.by_position:
        text = f"@param {_variable(field)} {names.plain_prose(field.doc)}"
        lines += wrap(text, WIDTH - 3, hanging="  ")
    passed = ", ".join(["std::string()", *map(_variable, op.by_position)])
    named, unnamed = _signatures(op)
    return OperatorView(
        name=op.name,
        enums=[
            EnumView(
                _enum_name(op, param),
                names.doc_comment(f"The values of `{param.name}` in {function}()."),
                list(map(_enumerator, members)),
            )
            for param in op.params
            if (members := _members(param))
        ],
        doc=names.comment_of(lines),
        named=named,
        steps=[*map(_setting, op.params), *_inputs(op)],
        unnamed=unnamed,
        # Qualified, or the string would bring in std::sort and its like.
        forwarding="\n      ".join(wrap(f"return mxnet::cpp::{function}({passed});", WIDTH - 6)),
    )


def _signatures(op: Operator) -> list[str]:
    parameters = [_declaration(op, field) for field in op.by_position]
    return [
        f"Symbol {_FUNCTIONS.spell(op.name)}(" + ",".join(f"\n    {p}" for p in listed) + ")"
        for listed in ([_NAME, *parameters], parameters)
    ]


def _variable(field: Field) -> str:
    return _PARAMETERS.spell(field.name)


def _capitalized(word: str) -> str:
    return word[:1].upper() + word[1:]


def _enum_name(op: Operator, field: Field) -> str:
    return _FUNCTIONS.spell("".join(map(_capitalized, [op.name, *field.name.split("_")])))


def _enumerator(member: str) -> str:
    return f"k{_capitalized(member)}"


def _members(param: Param) -> tuple[str, ...]:
    """The words that MXNet takes for an enum, in the order of their numbers."""
    if not isinstance(enum := required(param.type), Enum):
        return ()
    return ("None", *enum.members) if param.optional else enum.members


def _declaration(op: Operator, field: Field) -> str:
    enum = _enum_name(op, field)
    declaration = f"{cpp_type(field.type, enum)} {_variable(field)}"
    if isinstance(field, Param) and field.default:
        return f"{declaration} = {_literal(field.default.value, field.type, enum)}"
    return declaration


def _literal(value: Value, type_: Type, enum: str) -> str:
    spelled = cpp_type(type_, enum)
    match type_, value:
        case Enum() | Optional(Enum()), _:
            return f"{enum}::{_enumerator(str(value))}"
        case _, None | ():
            return f"{spelled}()"
        case Optional(item), _:
            return f"{spelled}({_literal(value, item, enum)})"
        case Tuple(item), tuple(items):
            members = ", ".join(_literal(it, item, enum) for it in items)
            return f"{spelled}{{{members}}}"
        case Shape(), tuple(items):
            # Its sizes are unsigned, and it has a constructor for up to five of them.
            sizes = ", ".join(f"index_t({it})" if str(it)[0] == "-" else str(it) for it in items)
            return f"Shape({sizes if len(items) <= 5 else f'std::vector<index_t>{{{sizes}}}'})"
        case Scalar(), str(text):
            return names.string(text)
        case Scalar(family=Family.BOOL), _:
            return "true" if value else "false"
    assert isinstance(type_, Scalar)
    return names.number(value, type_, "std::numeric_limits<double>::infinity()")


def _setting(param: Param) -> str:
    if not (members := _members(param)):
        return f'.SetParam("{param.name}", op_detail::text({_variable(param)}))'
    words = ", ".join(map(names.string, members))
    call = f'.SetParam("{param.name}", op_detail::member({_variable(param)}, {{{words}}}))'
    return "\n          ".join(wrap(call, WIDTH - 10))


def _inputs(op: Operator) -> Iterator[str]:
    if not op.has_lists:
        yield from (f'.SetInput("{t.name}", {_variable(t)})' for t in op.tensors)
        return
    # MXNet takes an operator's inputs all by name or all by position, and a list has no names.
    tensors = [field for field in op.by_position if isinstance(field, TensorField)]
    counts = op.foreign.counts
    total = " + ".join(f"{_variable(t)}.size()" if t.is_list else "1" for t in tensors)
    yield from (
        f'.SetParam("{counts[t.name]}", op_detail::text({total}))'
        for t in tensors
        if t.name in counts
    )
    yield "".join(f"({_variable(tensor)})" for tensor in tensors)


def claims(library: Library) -> Iterator[Claim]:
    for op in library.operators:
        yield Claim("", _FUNCTIONS.spell(op.name), f"operator '{op.name}'", op.span)
        for field in op.fields:
            owner = f"field '{field.name}' of '{op.name}'"
            yield Claim(f"{op.name}()", _variable(field), owner, field.span)
            if isinstance(field, Param) and isinstance(enum := required(field.type), Enum):
                name = _enum_name(op, field)
                for scope in ("", f"{op.name}()"):
                    yield Claim(scope, name, f"the type of {owner}", field.span)
                if field.optional:
                    yield Claim(owner, _enumerator("None"), "the absent value", None)
                for member in enum.members:
                    yield Claim(owner, _enumerator(member), f"member '{member}'", field.span)


def check(library: Library, report: Report) -> None:
    report_collisions((("in op.h", claim) for claim in claims(library)), report)
    check_operators(library, report)


def _signature(library: Library, op: Operator) -> str:
    return "\n".join(f"{signature};" for signature in _signatures(op))


_CPP = Target("cpp", "C++", (), _files, claims, _signature)
TARGETS = MappingProxyType({it.name: it for it in (_CPP, docs.target([_CPP]))})
