"""Where block8 and ublock8 may stand. A tensor of them is flat, so others give it its shape."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.diagnostics import Problem
from opgen.model.graph import PER_ELEMENT, Op
from opgen.model.library import Operator


def misplaced_blocks(op: Operator) -> Iterator[Problem]:
    elements = [tensor for tensor in op.tensors if op.axes(tensor) == PER_ELEMENT]
    leader = next((tensor for tensor in elements if not tensor.optional), None)
    roles = (op.optimizer.weights, op.optimizer.grads) if op.optimizer else ()
    models = [node.field for node in op.kernel.nodes if node.op is Op.FORMAT] if elements else []
    for tensor in filter(op.may_be_in_blocks, op.tensors):
        if tensor not in elements:
            reason = "only a kernel's per-element tensors can be"
        elif op.has_axes or tensor.shape is not None:
            reason = "blocks are flat, so they go neither with 'shape' nor in a kernel with axes"
        elif tensor == leader:
            reason = "the first required tensor gives the others their shape; put another first"
        elif tensor in roles:
            reason = "an optimizer's state can be, but not its weights or gradients"
        elif tensor in models:
            reason = "round_like needs a dtype whose values do not depend on their neighbours"
        else:
            continue
        yield Problem(tensor.span, f"tensor '{tensor.name}' cannot be in 8-bit blocks", reason)
