"""A YAML node read as a value of the type declared for it, never by YAML's own guesses."""

from __future__ import annotations

import math
import re
from decimal import Decimal

from opgen.diagnostics import Problem, quoted
from opgen.model.signature import Value
from opgen.spec.keys import describe, read_choice, read_text
from opgen.spec.nodes import Items, Node, Text
from opgen.types.registry import Family, Scalar, round_to_float32
from opgen.types.tree import Enum, Optional, Shape, Tuple, Type

MAX_STRING_BYTES = 4000
MAX_NUMBER_LENGTH = 1000

_DIGITS = "[0-9]+(?:_[0-9]+)*"
_DECIMAL = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_PREFIXED = re.compile(r"[-+]?0(?:[xX](?:_?[0-9a-fA-F])+|[oO](?:_?[0-7])+|[bB](?:_?[01])+)")
_INFINITY = re.compile(r"([-+]?)\.?inf(?:inity)?", re.IGNORECASE)
_BOOLS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLS |= {"false": False, "no": False, "off": False, "0": False}


def read_value(node: Node, type_: Type) -> Value:
    match type_:
        case Optional(item):
            return None if _means_none(node, item) else read_value(node, item)
        case Tuple() | Shape():
            if not isinstance(node, Items):
                message = f"expected a list for {type_}, found {describe(node)}"
                raise Problem(node.span, message, "write it like [1, 2]")
            return tuple(read_value(item, type_.item) for item in node.items)
        case Enum(members):
            return read_choice(node, "enum member", members)
        case Scalar(family=Family.BOOL):
            return read_bool(node)
        case Scalar(family=Family.TEXT):
            return _read_string(node)
        case Scalar():
            return read_number(node, type_)
    raise Problem(node.span, f"a {type_} has no literal value")


def _means_none(node: Node, item: Type) -> bool:
    if not isinstance(node, Text) or (isinstance(item, Enum) and node.text in item.members):
        return False
    return node.is_null or (node.style is None and node.text in ("none", "None"))


def read_bool(node: Node) -> bool:
    text = read_text(node, "true or false").text.lower()
    if text not in _BOOLS:
        raise Problem(node.span, f"expected true or false, found {describe(node)}")
    return _BOOLS[text]


def _read_string(node: Node) -> str:
    text = read_text(node).text
    if re.search("[\0\ud800-\udfff]", text):
        raise Problem(node.span, "a string cannot hold a NUL or a lone surrogate")
    if len(text.encode()) > MAX_STRING_BYTES:
        raise Problem(node.span, f"string longer than {MAX_STRING_BYTES:,} bytes")
    return text


def read_number(node: Node, scalar: Scalar) -> int | float:
    text = read_text(node, "a number").text.strip().replace("\N{MINUS SIGN}", "-")
    out_of_range = f"{quoted(text)} is out of range for {scalar}"
    if len(text) > MAX_NUMBER_LENGTH:
        raise Problem(node.span, f"number longer than {MAX_NUMBER_LENGTH:,} characters")
    if re.search("[eE][-+]?0*[1-9][0-9]{4}", text.partition("x")[0]):
        raise Problem(node.span, out_of_range)

    if _DECIMAL.fullmatch(text):
        exact = Decimal(text)
    elif _PREFIXED.fullmatch(text):
        exact = Decimal(int(text, 0))
    elif infinity := _INFINITY.fullmatch(text):
        exact = Decimal(f"{infinity[1]}Infinity")
    else:
        raise Problem(node.span, f"expected a number, found {describe(node)}", _number_hint(text))

    if scalar.is_integer:
        first, last = scalar.integers[0], scalar.integers[-1]
        if not first <= exact <= last:
            raise Problem(node.span, out_of_range, f"{scalar} holds {first} to {last}")
        if exact != int(exact):
            raise Problem(node.span, f"expected an integer, found {quoted(text)}")
        return int(exact)

    value = float(exact) if scalar.bits == 64 else round_to_float32(float(exact))
    if math.isinf(value) and exact.is_finite():
        raise Problem(node.span, out_of_range, "write .inf for infinity")
    return value


def _number_hint(text: str) -> str:
    if "nan" in text.lower():
        return "NaN is never a valid value"
    if "," in text:
        return "write a decimal point, not a decimal comma, and group digits with underscores"
    return "write it like 2, 0.9 or 1e-8"
