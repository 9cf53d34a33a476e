"""An operator's signature in terms that belong to no language: as text, JSON and a fingerprint."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from opgen.model.library import Library, Operator
from opgen.model.shapes import shape_text
from opgen.model.signature import Access, Field, Optimizer, Param, State, TensorField, Value
from opgen.types.registry import SCALARS
from opgen.types.tree import Enum, Tensor, Type, innermost


def shortest(value: Any, type_: Type) -> Any:
    """A `float` value as the shortest double that rounds to it: 0.1, not 0.10000000149."""
    if isinstance(value, tuple):
        return tuple(shortest(item, type_) for item in value)
    if isinstance(value, float) and innermost(type_) == SCALARS["float"]:
        brief = float(np.format_float_scientific(np.float32(value), unique=True))
        return brief if np.float32(brief) == np.float32(value) else value
    return value


def value_text(value: Value, type_: Type) -> str:
    match shortest(value, type_):
        case None:
            return "none"
        case tuple(items):
            return "[{}]".format(", ".join(value_text(item, type_) for item in items))
        case bool(truth):
            return str(truth).lower()
        case str(text) if not isinstance(innermost(type_), Enum):
            return json.dumps(text, ensure_ascii=False)
        case other:
            return str(other)


def constraints(field: Field) -> list[str]:
    """What a value must satisfy beyond its type, each in a few words."""
    notes = ["one per entry"] if field.per_entry else []
    if isinstance(field, Param):
        notes += [f"length {field.length}"] if field.length else []
        notes += [f"{b.relation.phrase} {value_text(b.limit, field.type)}" for b in field.bounds]
    elif isinstance(field, TensorField):
        notes += [f"rank {field.rank}"] if field.rank is not None else []
        notes += [f"shape {shape_text(field.shape)}"] if field.shape is not None else []
        notes += ["any strides"] if field.strided else []
        notes += [f"like {field.like}"] if field.like else []
    return notes


def constraints_in(op: Operator, field: Field) -> list[str]:
    """The same, with what another library asks of the field."""
    count = op.foreign.counts.get(field.name)
    return constraints(field) + ([f"counted in {count}"] if count else [])


def dtype_lines(op: Operator) -> list[str]:
    return [
        ", ".join(f"{name} = {'|'.join(map(str, dtypes))}" for name, dtypes in group)
        for group in op.dtypes
    ]


def _gradient_dtypes(op: Operator) -> dict[str, list[str]]:
    """The gradients' name with their dtypes, if those are more than the spec's variable says."""
    if not (op.optimizer and op.other_gradients):
        return {}
    return {op.optimizer.grads.name: list(map(str, op.dtypes_of(op.optimizer.weights)))}


def dtype_remarks(op: Operator) -> list[str]:
    """What a reader of `dtype_lines` would not guess."""
    remarks = [
        f"{name} may have another dtype than the weights: {'|'.join(dtypes)}"
        for name, dtypes in _gradient_dtypes(op).items()
    ]
    coded = {it: it.carrier for row in op.combinations for it in row if it and it.carrier}
    remarks += [
        f"{dtype} is a flat {carrier} tensor, with 33 bytes for each 32 elements or part of 32"
        for dtype, carrier in coded.items()
    ]
    if any(op.may_be_in_blocks(it) for it in op.tensors if it.access is not Access.IN):
        remarks.append("a call that writes such blocks must ask for stochastic rounding")
    return remarks


def notes(op: Operator) -> list[str]:
    """The paragraphs that describe an operator in a doc comment."""
    paragraphs = [op.doc or f"The {op.name} operator."]
    if lines := dtype_lines(op) + dtype_remarks(op):
        paragraphs.append("\n".join(["Dtypes:", *(f"- {line}" for line in lines)]))
    return paragraphs + requirement_notes(op)


def requirement_notes(op: Operator) -> list[str]:
    lines = [f"- {requirement.text}" for requirement in op.requirements]
    return ["\n".join(["Requires:", *lines])] if lines else []


def signature_text(op: Operator) -> str:
    lines = [f"{op.name}("]
    for field in op.by_position if op.foreign.order else op.fields:
        text = f"{field.name}: {field.type}"
        if isinstance(field, TensorField) and field.access is not Access.IN:
            text = f"{field.access} {text}"
        if isinstance(field, Param) and field.default:
            text += f" = {value_text(field.default.value, field.type)}"
        notes = constraints_in(op, field)
        lines.append(f"  {text}," + (f"  # {', '.join(notes)}" if notes else ""))
    lines.append(")")
    lines += [f"  {'   or' if n else 'where'} {line}" for n, line in enumerate(dtype_lines(op))]
    lines += [f"  # {remark}" for remark in dtype_remarks(op)]
    lines += [f"  requires {requirement.text}" for requirement in op.requirements]
    lines += [f"  backward {op.backward.op}"] if op.backward else []
    lines += [f"  {line}" for line in _optimizer_lines(op.optimizer)] if op.optimizer else []
    return "\n".join(lines)


def init_text(state: State) -> str:
    """What a state starts as: a number, an option's name, or "the weight"."""
    if isinstance(state.init, TensorField):
        return "the weight"
    return state.init.each if isinstance(state.init, Param) else str(state.init)


def _optimizer_lines(optimizer: Optimizer) -> list[str]:
    options = [option.each for option in optimizer.options]
    if optimizer.positional < len(options):
        options.insert(optimizer.positional, "*")
    roles = f"updates {optimizer.weights.name} from {optimizer.grads.name}"
    lines = [roles + (f", and counts in {optimizer.step.name}" if optimizer.step else "")]
    for state in optimizer.states:
        when = f", when {state.when.each}" if state.when else ""
        unit = "" if state.unit == "element" else f", one number for the {state.unit},"
        lines.append(f"state {state.tensor.each}{unit} starts as {init_text(state)}{when}")
    lines += ["for torch, the state is made before the first step"] * optimizer.eager_state
    if names := [it if isinstance(it, str) else it.each for it in optimizer.torch_positional]:
        lines.append(f"for torch, {', '.join(names)} may follow by position")
    lines += [f"method {method.name} runs {method.op}" for method in optimizer.methods]
    lines += [f"never passes {tensor.name}" for tensor in optimizer.not_passed]
    return [f"optimizer {optimizer.name}({', '.join(options)})", *(f"  {line}" for line in lines)]


def fingerprint(op: Operator) -> int:
    """Changes with all that a caller's compiled struct depends on, and with nothing else."""
    facts = [f"{t.access} {t.name}: {former_type(t)} {t.per_entry}" for t in op.tensors]
    facts += [f"{p.name}: {p.type} {p.per_entry} {p.length}" for p in op.params]
    return int(digest([op.name, *facts]), 16)


def former_type(tensor: TensorField) -> str:
    """Its type as the fingerprint has it."""
    present = str(innermost(tensor.type))
    return str(tensor.type).replace(present, str(Tensor(tensor.formerly or tensor.dtype)))


def contract(op: Operator) -> str:
    """Changes with all that hand-written code may rely on about its arguments' form."""
    shapes = [f"{t.rank} {t.strided} {t.like}" for t in op.tensors]
    shapes += [f"{t.name} {shape_text(t.shape)}" for t in op.tensors if t.shape is not None]
    dtypes = sorted(" ".join(map(str, row)) for row in op.combinations)
    return digest([str(fingerprint(op)), *shapes, *dtypes])[:8]


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


def signatures_json(library: Library, operators: Iterable[Operator]) -> str:
    ops = [
        {
            "name": op.name,
            "doc": op.doc,
            "dtypes": [{v: list(map(str, dtypes)) for v, dtypes in group} for group in op.dtypes],
            "tensors": [_field_json(op, field) for field in op.tensors],
            "params": [_field_json(op, field) for field in op.params],
            "kernel": op.kernel.source if op.has_kernel else None,
            "optimizer": op.optimizer and _optimizer_json(op.optimizer),
            "bit_exact": op.has_kernel,
            "fingerprint": f"{fingerprint(op):016x}",
        }
        | ({"require": [it.text for it in op.requirements]} if op.requirements else {})
        | ({"backward": op.backward.op} if op.backward else {})
        | ({"also_takes": others} if (others := _gradient_dtypes(op)) else {})
        | ({"order": op.foreign.order} if op.foreign.order else {})
        for op in operators
    ]
    document = {"format": 1, "library": library.name, "version": library.version, "ops": ops}
    document |= {"implementation": library.implementation} if library.is_foreign else {}
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False)


def _optimizer_json(optimizer: Optimizer) -> dict[str, Any]:
    """Fields go by their own names, as in "tensors" and "params"."""
    if_used = {
        "methods": {method.name: method.op for method in optimizer.methods},
        "torch_positional": [
            it if isinstance(it, str) else it.name for it in optimizer.torch_positional
        ],
        "eager_state": optimizer.eager_state,
    }
    return {
        "name": optimizer.name,
        "weights": optimizer.weights.name,
        "grads": optimizer.grads.name,
        "step": optimizer.step and optimizer.step.name,
        "options": [option.name for option in optimizer.options],
        "positional": [option.name for option in optimizer.options[: optimizer.positional]],
        "state": [
            {
                "tensor": it.tensor.name,
                "init": {"field": it.init.name} if isinstance(it.init, Field) else _json(it.init),
                "when": it.when and it.when.name,
            }
            | ({"required_by_step": it.required_by_step} if it.required_by_step is not None else {})
            | ({"per_group": True} if it.per_group else {})
            | ({"loads_flat": True} if it.loads_flat else {})
            for it in optimizer.states
        ],
    } | {key: value for key, value in if_used.items() if value}


def _field_json(op: Operator, field: Field) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": field.name, "type": str(field.type), "doc": field.doc}
    facts |= {"each": field.each, "per_entry": field.per_entry}
    if isinstance(field, TensorField):
        facts |= {"access": field.access, "rank": field.rank, "like": field.like}
        facts |= {"shape": field.shape}
        facts |= {"strided": field.strided or None, "count": op.foreign.counts.get(field.name)}
    elif isinstance(field, Param):
        facts |= {"required": field.default is None, "length": field.length}
        facts |= {b.relation.key: _json(shortest(b.limit, field.type)) for b in field.bounds}
    facts = {key: value for key, value in facts.items() if value is not None}
    if isinstance(field, Param) and field.default:
        facts["default"] = _json(shortest(field.default.value, field.type))
    return facts


def _json(value: Value) -> Any:
    if isinstance(value, tuple):
        return [_json(item) for item in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value
