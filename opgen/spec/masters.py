"""Finds the states of an optimizer that are master copies of its weights."""

from __future__ import annotations

from opgen.kernel.graph import Node, Op, needed_for
from opgen.kernel.passes import Kernel, Pass
from opgen.spec.model import Optimizer, TensorField


def find_masters(kernel: Kernel, optimizer: Optimizer) -> dict[TensorField, TensorField]:
    """Each master copy, with the weights that it copies.

    A master starts as the weight and is updated from its own value, and the weight is set to it.
    So the two can disagree only if someone else has changed the weight, which is not so for an
    average or an anchor.
    """
    passes = (step for step in kernel.steps if isinstance(step, Pass))
    stored = {store.tensor: store.value for step in passes for store in step.stores}
    weights = optimizer.weights
    return {
        tensor: weights
        for tensor in (state.tensor for state in optimizer.states if state.init == weights)
        if {tensor, weights} <= stored.keys()
        and any(_is_load(node, tensor) for node in needed_for([stored[tensor]]))
        and _stay_equal(stored[weights], stored[tensor], weights, tensor)
    }


def _stay_equal(weight: Node, state: Node, weights: TensorField, states: TensorField) -> bool:
    """Whether, on every path, both get one value or both keep their own."""
    pending, seen = [(weight, state)], set()
    while pending:
        weight, state = (_stripped(node, weights, states) for node in pending.pop())
        if weight is state or (weight, state) in seen:
            continue
        seen.add((weight, state))
        if weight.op is state.op is Op.SELECT and weight.args[0] is state.args[0]:
            pending += zip(weight.args[1:], state.args[1:], strict=True)
        elif not (_is_load(weight, weights) and _is_load(state, states)):
            return False
    return True


def _stripped(node: Node, weights: TensorField, states: TensorField) -> Node:
    """The value where the state is present, before any rounding to the weight's dtype."""
    while True:
        if node.op is Op.ROUND_LIKE and node.args[1].field == weights:
            node = node.args[0]
        elif node.op is Op.SELECT and (holds := _if_present(node.args[0], states)) is not None:
            node = node.args[1 if holds else 2]
        else:
            return node


def _if_present(condition: Node, tensor: TensorField) -> bool | None:
    """The condition's value when the tensor is present; None if that does not settle it."""
    if condition.op is Op.NOT:
        holds = _if_present(condition.args[0], tensor)
        return None if holds is None else not holds
    return True if condition.op is Op.PRESENT and condition.field == tensor else None


def _is_load(node: Node, tensor: TensorField) -> bool:
    return node.op is Op.LOAD and node.field == tensor
