"""The keys of imported specs. MXNet has chosen its names, and checks dtypes, shapes and bounds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial

from opgen.diagnostics import Problem
from opgen.model.bodies import Foreign
from opgen.model.signature import Signature
from opgen.spec import keys
from opgen.spec.dialects import Dialect
from opgen.spec.nodes import Items, Node
from opgen.spec.values import read_bool

NAMES = keys.NameRule(
    re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,126}"),
    "use up to 127 ASCII letters, digits and underscores, not starting with a digit",
)


def _only(described: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: described[name] for name in names}


def _body(signature: Signature, given: keys.Keys, fields: Mapping[str, keys.Keys]) -> Foreign:
    counts = {name: own.read("count", NAMES.read, "") for name, own in fields.items()}
    order = given.read("order", partial(_read_order, signature), ())
    return Foreign(order, {name: count for name, count in counts.items() if count})


def _read_order(signature: Signature, node: Node) -> tuple[str, ...]:
    names = [field.name for field in signature.fields]
    items = node.items if isinstance(node, Items) else [node]
    order = tuple(keys.read_choice(item, "field", names) for item in items)
    if sorted(order) != sorted(names):
        hint = f"the fields are {', '.join(names)}"
        raise Problem(node.span, "'order' must name every field once", hint)
    return order


def _is_required(given: keys.Keys) -> bool:
    is_required = given.read("required", read_bool, False)
    if is_required and "default" in given:
        raise Problem(given.nodes["default"].span, "a required parameter has no default")
    return is_required


DIALECT = Dialect(
    NAMES,
    _only(keys.OPERATOR, "op", "doc", "tensors", "params")
    | {"order": "MXNet: every field in the order of op.h, if the tensors do not all come first."},
    _only(keys.TENSOR, "type", "doc")
    | {"count": "MXNet: the undeclared parameter in which op.h sends the number of inputs."},
    _only(keys.PARAMETER, "type", "doc", "default")
    | {"required": "MXNet: callers must pass this optional, even if they pass none."},
    _body,
    _is_required,
    {"order": "names", "count": "name", "required": "flag"},
)
