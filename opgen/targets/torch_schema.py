"""Signatures as the schema strings that `torch.library` takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from string import ascii_lowercase

from opgen.diagnostics import OpgenError
from opgen.model.description import shortest, value_text
from opgen.model.library import Library, Operator
from opgen.model.naming import Reserved
from opgen.model.signature import Access, Param, TensorField, Value
from opgen.types.registry import SCALARS, Family, Scalar
from opgen.types.tree import Enum, Optional, Shape, Tuple, Type, innermost

# The words that TorchScript's lexer does not take for names.
KEYWORDS = Reserved(frozenset()).plus(
    """Ellipsis False None NoneType True and as assert break class continue def del elif else for
    global if import in is not or pass raise return while with"""
)
_NUMBERS = {Family.BOOL: "bool", Family.SIGNED: "int", Family.UNSIGNED: "int"}
_NUMBERS |= {Family.FLOATING: "float"}


class Inexpressible(Exception):
    pass


def torch_schemas(library: Library, operators: list[Operator]) -> str:
    problems: list[str] = []
    schemas = [_schema(library, op, problems) for op in operators]
    if problems:
        raise OpgenError("\n  ".join(["torch's schemas cannot express:", *problems]))
    return "\n".join(schemas)


def _schema(library: Library, op: Operator, problems: list[str]) -> str:
    aliases = alias_names()
    tensors = {it: tensor_text(it, KEYWORDS.spell(it.name), aliases) for it in op.tensors}
    first = [t for t in op.tensors if not t.optional and not op.model_of(t)]
    rest = []
    for param in op.params:
        try:
            rest.append(_param(param))
        except Inexpressible as what:
            problems.append(f"{what} of parameter '{param.name}' of '{op.name}'")
    rest += [text for tensor, text in tensors.items() if tensor not in first]
    arguments = ", ".join([*(tensors[tensor] for tensor in first), *["*"] * bool(rest), *rest])
    return f"{KEYWORDS.spell(library.name)}::{KEYWORDS.spell(op.name)}({arguments}) -> ()"


def alias_names() -> Iterator[str]:
    for round_ in range(10**6):
        yield from (f"{letter}{round_ or ''}" for letter in ascii_lowercase)


def tensor_text(tensor: TensorField, name: str, aliases: Iterator[str]) -> str:
    type_ = "Tensor" if tensor.access is Access.IN else f"Tensor({next(aliases)}!)"
    type_ += "[]" * tensor.is_list + "?" * tensor.optional
    return f"{type_} {name}{'=None' * tensor.optional}"


def _param(param: Param) -> str:
    if innermost(param.type) == SCALARS["uint64"]:
        raise Inexpressible("the type uint64")
    type_, name = type_text(param.type, param.length), KEYWORDS.spell(param.name)
    if param.default and type_.endswith(
        "?[]"
    ):  # No such list has a default, so None stands for it.
        return f"{type_}? {name}=None"
    return f"{type_} {name}={default_text(param)}" if param.default else f"{type_} {name}"


def default_text(param: Param) -> str:
    assert param.default
    value = shortest(param.default.value, param.type)
    if param.per_entry and not (value is None and param.optional):
        value = (value,)
    try:
        return _default(value, param.type)
    except Inexpressible:
        raise Inexpressible(f"the default {value_text(value, param.type)[:64]}") from None


def type_text(type_: Type, length: int | None = None) -> str:
    match type_:
        case Optional(item):
            return f"{type_text(item, length)}?"
        case Tuple(item=item) | Shape(item=item):
            # Only lists of numbers and bools can have a length.
            inner = type_text(item)
            return f"{inner}[{length if length and inner in _NUMBERS.values() else ''}]"
        case Enum() | Scalar(family=Family.TEXT):
            return "str"
    assert isinstance(type_, Scalar)
    return _NUMBERS[type_.family]


def _default(value: Value, type_: Type) -> str:
    match value, type_:
        case tuple(items), Tuple(item=item) | Shape(item=item) if (
            type_text(item) in _NUMBERS.values()
        ):
            return "[{}]".format(", ".join(_default(member, item) for member in items))
        case tuple(), _:  # torch reads no default list of anything else, nor an optional one.
            raise Inexpressible
        case str(text), _:
            escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n"}
            return '"' + "".join(escapes.get(character, character) for character in text) + '"'
        case float(number), _ if math.isinf(number) or 0 < abs(number) < 2.0**-1022:
            raise Inexpressible
        case int(number), _ if number >= 2**63:
            raise Inexpressible
    return repr(value)
