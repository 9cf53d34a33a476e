"""How the Python package defines each operator for `torch.library`.

`dump --format torch` prints schemas in which every output is passed. These return theirs instead,
since autograd takes no other operators.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from opgen.model.description import shortest
from opgen.model.library import Operator
from opgen.model.naming import PYTHON_FIELDS, Reserved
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


def definitions(operators: Sequence[Operator], reserved: Reserved) -> list[Definition]:
    """`reserved` are the names that their variables cannot have."""
    names = [op.name for op in operators]
    variables, in_torch = reserved.spell_apart(names), _OPERATORS.spell_apart(names)
    return [_definition(op, variables[op.name], in_torch[op.name]) for op in operators]


def _definition(op: Operator, variable: str, in_torch: str) -> Definition:
    returned = _returned(op)
    spelled = _ARGUMENTS.spell_apart([field.name for field in op.fields])
    arguments, defaults = _arguments(op, returned, spelled)
    if op.can_round_stochastically:
        taken = Reserved(frozenset([*spelled, *spelled.values()]))
        step, seed = taken.spell("rounding_step"), taken.spell("rounding_seed")
        arguments += [f"SymInt? {step}=None", f"SymInt {seed}=0"]
    arguments = arguments[:-1] if arguments[-1] == "*" else arguments
    types = ["Tensor[]" if it.is_list else "Tensor" for it in returned]
    results = types[0] if len(types) == 1 else f"({', '.join(types)})"
    schema = f"{in_torch}({', '.join(arguments)}) -> {results}"
    lines = [_broken(schema)]
    renamed = {name: it for name, it in spelled.items() if it != name}
    models = {
        it.name: op.positions[model.name] if model else None for it, model in returned.items()
    }
    tables: dict[str, Mapping[str, Value]] = {
        "returned": models,
        "defaults": defaults,
        "renamed": renamed,
    }
    for keyword, table in tables.items():
        items = [f"{literal(name)}: {literal(value)}" for name, value in table.items()]
        lines += [f"{keyword}={_braced(items)}"] if items else []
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


def _braced(items: list[str]) -> str:
    if len(text := ", ".join(items)) <= WIDTH - len("    returned={},"):
        return f"{{{text}}}"
    return "\n    ".join(["{", *(f"    {item}," for item in items), "}"])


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
    op: Operator, returned: Mapping[TensorField, TensorField | None], spelled: Mapping[str, str]
) -> tuple[list[str], dict[str, Value]]:
    """The schema's text for each, and the defaults that it cannot express."""
    aliases, defaults = torch_schema.alias_names(), {}
    # Autograd takes no tensor that can only be passed by keyword.
    passed = sorted((it for it in op.tensors if it not in returned), key=lambda it: it.optional)
    texts = [*(torch_schema.tensor_text(it, spelled[it.name], aliases) for it in passed), "*"]
    for param in op.params:
        text, is_left_out = _param(param, spelled[param.name])
        texts.append(text)
        if is_left_out and param.default:
            defaults[param.name] = shortest(param.default.value, param.type)
    for tensor, model in returned.items():
        name = spelled[tensor.name]
        if model is None:
            texts.append(f"SymInt[]? {name}=None" if tensor.optional else f"SymInt[] {name}")
        elif tensor.optional:
            texts.append(f"bool {name}=False")
    return texts, defaults


def _param(param: Param, name: str) -> tuple[str, bool]:
    """Its text, and whether None stands in it for the default."""
    type_ = torch_schema.type_text(param.type)
    if type_.rstrip("?") in ("int", "int[]"):  # Or each value would be compiled anew.
        type_ = type_.replace("int", "SymInt")
    if param.default is None:
        return f"{type_} {name}", False
    try:
        return f"{type_} {name}={torch_schema.default_text(param)}", False
    except torch_schema.Inexpressible:
        return (f"{type_} {name}", False) if param.optional else (f"{type_}? {name}=None", True)
