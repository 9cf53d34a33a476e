"""Python source text: literals, docstrings, and the imports that declarations need."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable

from opgen.model.signature import Param, Value
from opgen.types.tree import Enum, List, Shape, Tensor, Tuple, Type, layers

_IMPORTS = {Enum: "Literal", Tensor: "Tensor"} | dict.fromkeys([List, Shape, Tuple], "Sequence")


def imports_for(types: Iterable[Type], params: Iterable[Param]) -> set[str]:
    """What annotations of these types, and these parameters' defaults, need imported."""
    kinds = {type(layer) for type_ in types for layer in layers(type_)}
    names = {name for kind, name in _IMPORTS.items() if kind in kinds}
    defaults = tuple(param.default.value for param in params if param.default)
    return names | {"_math"} if needs_math(defaults) else names


def needs_math(value: Value) -> bool:
    if isinstance(value, tuple):
        return any(map(needs_math, value))
    return isinstance(value, float) and math.isinf(value)


def docstring(lines: list[str], indent: int) -> str:
    escaped = [line.replace("\\", "\\\\").replace('"""', '\\"\\"\\"') for line in lines]
    if len(escaped) == 1 and not escaped[0].endswith('"'):
        return f'"""{escaped[0]}"""'
    rest = [f"{' ' * indent}{line}".rstrip() for line in (*escaped[1:], '"""')]
    return "\n".join([f'"""{escaped[0]}', *rest])


def literal(value: Value) -> str:
    match value:
        case tuple(items):
            return tuple_of([literal(item) for item in items])
        case str(text):
            return json.dumps(text, ensure_ascii=False)
        case float(number) if math.isinf(number):
            return "-_math.inf" if number < 0 else "_math.inf"
    return repr(value)


def tuple_of(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
