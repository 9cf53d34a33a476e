"""An optimizer's further methods, each an operator over the same weights and state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from opgen.diagnostics import Problem, Report, suggest
from opgen.model.library import Operator
from opgen.model.signature import Field, Method, Optimizer, Param
from opgen.spec import keys
from opgen.spec.nodes import Node
from opgen.types.tree import Tensor, innermost

# The members of the two base classes, torch.optim.Optimizer's included.
_TAKEN = frozenset(
    "add_param_group defaults found_inf grad_scale load load_state_dict param_groups "  # noqa: SIM905
    "profile_hook_step save share_memory state state_dict step zero_grad".split()
)


def read_methods(node: Node, report: Report) -> tuple[Method, ...]:
    methods = []
    for key, value in keys.read_pairs(node):
        with report.catching():
            name = keys.read_name(key)
            if name in _TAKEN or name.startswith(("_", "register_")):
                raise Problem(key.span, f"the classes keep '{name}' for themselves", "rename it")
            methods.append(Method(name, keys.read_name(value), value.span))
    return tuple(methods)


def check_methods(operators: Mapping[str, Operator], report: Report) -> None:
    """Only now, since a method's operator may be in any file."""
    for op in operators.values():
        for method in op.optimizer.methods if op.optimizer else ():
            assert op.optimizer
            within = report.within(f"method '{method.name}' of '{op.optimizer.name}'")
            if method.op not in operators:
                hint = suggest(method.op, operators)
                within.error(method.span, f"unknown operator '{method.op}'", hint)
                continue
            own = operators[method.op]
            for message, hint in [*_mismatches(own, op, op.optimizer)] or _dtype_mismatch(own, op):
                within.error(method.span, message, hint)


def _mismatches(own: Operator, step: Operator, optimizer: Optimizer) -> Iterator[tuple[str, str]]:
    """The class passes a method what it passes the step under the same name."""
    offered: list[Field] = [
        optimizer.weights,
        *(it.tensor for it in optimizer.states),
        *step.params,
    ]
    known = {field.name: field for field in offered}
    names = {field.name for field in own.fields}
    if optimizer.weights.name not in names:
        yield f"'{own.name}' does not take '{optimizer.weights.name}'", "a method takes the weights"
    for field in own.fields:
        if (twin := known.get(field.name)) is None:
            message = (
                f"'{field.name}' of '{own.name}' is no weight, state or option of '{step.name}'"
            )
            yield message, suggest(field.name, known)
        elif _form(field) != _form(twin):
            message = (
                f"'{field.name}' is not the same kind of field in '{own.name}' and '{step.name}'"
            )
            yield message, f"declare it as {twin.type}{' with each' * twin.per_entry}"


def _dtype_mismatch(own: Operator, step: Operator) -> Iterator[tuple[str, str]]:
    """A method may take fewer dtypes than the step, but with none in common no call can succeed."""
    for tensor in own.tensors:
        offered, taken = step.dtypes_of(tensor), own.dtypes_of(tensor)
        if None not in (*offered, *taken) and not set(offered) & set(taken):
            message = f"'{tensor.name}' has no dtype in '{own.name}' that it has in '{step.name}'"
            yield message, f"give it {' or '.join(map(str, offered))}"


def _form(field: Field) -> object:
    """Without the dtype, since each operator has dtype variables of its own."""
    if isinstance(field, Param):
        return field.type, field.per_entry
    tensor = innermost(field.type)
    assert isinstance(tensor, Tensor)
    return str(field.type).replace(str(tensor), "tensor"), field.per_entry
