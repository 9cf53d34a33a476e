"""How the Python package defines each operator for `torch.library`.

`dump --format torch` prints schemas in which every output is passed. These return theirs instead,
since autograd takes no other operators.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from opgen.model.description import shortest
from opgen.model.library import Operator
from opgen.model.naming import PYTHON_FIELDS, Locals, Reserved
from opgen.model.signature import Access, Param, TensorField, Value
from opgen.targets import torch_schema
from opgen.targets.common.base import WIDTH, wrap
from opgen.targets.common.python_text import docstring, literal, needs_math
from opgen.types.tree import required

# torch's own wrappers and its namespaces have these names.
_ARGUMENTS = Reserved(torch_schema.KEYWORDS.words | PYTHON_FIELDS.words).plus("keyset op func")
_OPERATORS = Reserved(_ARGUMENTS.words - {"keyset", "op", "func"}).plus("name _dir")


@dataclass(frozen=True)
class Definition:
    name: str
    variable: str
    arguments: list[str]
    """Those of `define`, after the operator."""
    docstring: str
    uses_math: bool


def definition(op: Operator, variable: str) -> Definition:
    returned = _returned(op)
    arguments, defaults = _arguments(op, returned)
    types = ["Tensor[]" if it.is_list else "Tensor" for it in returned]
    results = types[0] if len(types) == 1 else f"({', '.join(types)})"
    schema = f"{_OPERATORS.spell(op.name)}({', '.join(arguments.values())}) -> {results}"
    fields = [name for name in arguments if name != "*"]
    lines = [_broken(schema), _joined("[]", [*map(literal, fields)])]
    models = {it.name: model and op.tensors.index(model) for it, model in returned.items()}
    for keyword, table in {"returned": models, "defaults": defaults}.items():
        items = [f"{literal(name)}: {literal(value)}" for name, value in table.items()]
        lines += [f"{keyword}={_joined('{}', items)}"] if items else []
    summary = (op.doc or f"The {op.name} operator.").partition("\n\n")[0]
    uses_math = any(map(needs_math, defaults.values()))
    return Definition(op.name, variable, lines, docstring(wrap(summary, WIDTH - 6), 0), uses_math)


def _broken(schema: str) -> str:
    """As string literals, one to a line."""
    lines = [""]
    *parts, last = schema.split(", ")
    for part in [*(f"{it}, " for it in parts), last]:
        if lines[-1] and len(literal(lines[-1] + part)) > WIDTH - 5:
            lines.append("")
        lines[-1] += part
    return "\n    ".join(map(literal, lines))


def _joined(brackets: str, items: list[str]) -> str:
    if len(text := ", ".join(items)) <= WIDTH - 16:
        return f"{brackets[0]}{text}{brackets[1]}"
    return "\n    ".join([brackets[0], *(f"    {item}," for item in items), brackets[1]])


def _returned(op: Operator) -> dict[TensorField, TensorField | None]:
    """The outputs that it returns, each with the input after which it is allocated."""
    outputs = (it for it in op.tensors if it.access is Access.OUT)
    models = {it: op.model_of(replace(it, type=required(it.type))) for it in outputs}
    if op.backward:
        return models
    returned = {it: model for it, model in models.items() if model}
    if any(it.access is not Access.IN and it not in returned for it in op.tensors):
        # torch.compile cannot take an operator that both writes an argument and returns a list.
        return {it: model for it, model in returned.items() if not it.is_list}
    return {**returned}


def _arguments(
    op: Operator, returned: dict[TensorField, TensorField | None]
) -> tuple[dict[str, str], dict[str, Value]]:
    """The schema's text for each, and the defaults that it cannot express."""
    names, aliases = Locals(_ARGUMENTS), torch_schema.alias_names()
    spelled = {field.name: names.fresh(field.name) for field in op.fields}
    # Autograd takes no tensor that can only be passed by keyword.
    passed = sorted((it for it in op.tensors if it not in returned), key=lambda it: it.optional)
    tensors = {it.name: torch_schema.tensor_text(it, spelled[it.name], aliases) for it in passed}
    keywords, defaults = {}, {}
    for param in op.params:
        keywords[param.name], is_left_out = _param(param, spelled[param.name])
        if is_left_out and param.default:
            defaults[param.name] = shortest(param.default.value, param.type)
    for tensor, model in returned.items():
        name = spelled[tensor.name]
        if model is None:
            keywords[tensor.name] = (
                f"SymInt[]? {name}=None" if tensor.optional else f"SymInt[] {name}"
            )
        elif tensor.optional:
            keywords[tensor.name] = f"bool {name}=False"
    if op.can_round_stochastically:
        keywords["(step)"] = f"SymInt? {names.fresh('rounding_step')}=None"
        keywords["(seed)"] = f"SymInt {names.fresh('rounding_seed')}=0"
    return tensors | ({"*": "*", **keywords} if keywords else {}), defaults


def _param(param: Param, name: str) -> tuple[str, bool]:
    """Its text, and whether None stands in it for the default."""
    # A list whose length is declared may be given as one number. The checks in C judge any other.
    type_ = torch_schema.type_text(param.type, 1 if param.per_entry else None)
    if type_.rstrip("?") in ("int", "int[]", "int[1]"):  # Or each value would be compiled anew.
        type_ = type_.replace("int", "SymInt")
    if param.default is None:
        return f"{type_} {name}", False
    try:
        return f"{type_} {name}={torch_schema.default_text(param)}", False
    except torch_schema.Inexpressible:
        return (f"{type_} {name}", False) if param.optional else (f"{type_}? {name}=None", True)
