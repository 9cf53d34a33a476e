"""MXNet's words for types and defaults to canonical ones, and those to the types of op.h.

The tables are closed: a name that is blank or not in them is never given a type.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from opgen.diagnostics import Problem, Span, quoted
from opgen.model.signature import Value
from opgen.spec.nodes import Items, Node, Text
from opgen.spec.values import read_value
from opgen.types.parser import BadType, parse_type
from opgen.types.registry import SCALARS, Scalar
from opgen.types.tree import Enum, List, Optional, Shape, Tensor, Tuple, Type, innermost, required

_INPUTS = ("NDArray-or-Symbol", "NDArray", "Symbol")
_CANONICAL = {
    "boolean": "bool",
    "int": "int32",
    "int (non-negative)": "uint32",
    "long": "int64",  # dmlc's word for int64_t, on every platform.
    "long (non-negative)": "uint64",
    "float": "float",
    "real_t": "float",
    "double": "double",
    "string": "string",
    "Shape": "shape",
    "Shape(tuple)": "shape",
    "Symbol or Symbol[]": "list<tensor>",
    **dict.fromkeys(_INPUTS, "tensor"),
    **{f"{name}[]": "list<tensor>" for name in _INPUTS},
}
_CPP = {
    "bool": "bool",
    "int32": "int",
    "uint32": "uint32_t",
    "int64": "int64_t",
    "uint64": "uint64_t",
    "float": "mx_float",
    "double": "double",
    "string": "const std::string&",
}
_DESCRIPTION = re.compile(r"(.*?)(?:, ?required|, ?optional(?:, ?default=(.*))?)?", re.DOTALL)
_ENUM = re.compile(r"\{(None, )?'(\w+(?:', '\w+)*)'\}", re.ASCII)


@dataclass(frozen=True)
class Description:
    """The two halves of a text such as "int, optional, default='1'"."""

    type: str
    default: str | None

    @staticmethod
    def of(text: str) -> Description:
        parts = _DESCRIPTION.fullmatch(text)
        assert parts  # Every part may be empty.
        return Description(parts[1].strip(), parts[2])


def canonical(name: str) -> Type | None:
    """The type that MXNet calls `name`, if that is certain and op.h can send it."""
    try:
        type_ = parse_type(_translated(name))
    except BadType:
        return None
    return None if objection(type_) else type_


def _translated(name: str) -> str:
    if enum := _ENUM.fullmatch(name):
        members = enum[2].replace("', '", "|")
        return f"optional<enum<{members}>>" if enum[1] else f"enum<{members}>"
    if name.endswith(" or None"):
        return f"optional<{_translated(name.removesuffix(' or None'))}>"
    if item := re.fullmatch("tuple of <(.*)>", name):
        return f"tuple<{_translated(item[1])}>"
    return _CANONICAL.get(name, "")


def objection(type_: Type) -> str | None:
    """What to write in place of a type that MXNet has no way to receive."""
    inner = innermost(type_)
    if isinstance(inner, Tensor):
        is_plain = inner.dtype is None and not isinstance(type_, Optional)
        return None if is_plain else "write tensor or list<tensor>"
    if isinstance(inner, Enum) and required(type_) != inner:
        return "write an enum, or an optional one"
    if inner == SCALARS["string"] and type_ != inner:
        return "write string"
    return None


def default_value(text: str, type_: Type, span: Span) -> Value:
    """The value that MXNet prints as `text`. Raises Problem if the type has no such value."""
    if len(text) > 1 and text[0] == text[-1] == "'":
        text = text[1:-1]
    if not isinstance(required(type_), Tuple | Shape):
        return read_value(Text(span, text), type_)
    levels: list[list[Node]] = [[]]
    for token in re.findall(r"[][()]|[^][(),\s]+", text):
        if token in "[(":
            levels.append([])
        elif token in "])" and len(levels) > 1:
            items = tuple(levels.pop())
            levels[-1].append(Items(span, items))
        else:
            levels[-1].append(Text(span, token))
    if len(levels) > 1 or len(levels[0]) != 1:
        raise Problem(span, f"expected a list, found {quoted(text)}")
    return read_value(levels[0][0], type_)


def cpp_type(type_: Type, enum: str) -> str:
    """How op.h declares a parameter of this type. An enum's own name is `enum`."""
    match type_:
        case Scalar():
            return _CPP[type_.name]
        case Enum() | Optional(Enum()):
            return enum
        case Optional(Scalar(name="float")):
            return "dmlc::optional<float>"
        case Optional(item):
            return f"dmlc::optional<{cpp_type(item, enum)}>"
        case Tuple(item):
            return f"nnvm::Tuple<{cpp_type(item, enum)}>"
        case Shape():
            return "Shape"
        case Tensor():
            return "Symbol"
        case List():
            return "const std::vector<Symbol>&"
