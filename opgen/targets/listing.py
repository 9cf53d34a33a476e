"""Prints part of a kernel graph as straight-line code, in a dialect such as C or Numba.

A node gets a variable if the spec named it, if it is used twice, or if its code is long. The rest
is written inline, with the parentheses that keep the graph's order of operations.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto

from opgen.kernel.graph import Node, Op, needed_for
from opgen.library import Operator
from opgen.naming import Locals, Reserved
from opgen.spec.model import Field

_LONG = 56


class Binding(IntEnum):
    """How tightly an expression holds together."""

    SELECT = auto()
    LOGIC = auto()
    NOT = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    PREFIX = auto()
    ATOM = auto()


@dataclass(frozen=True)
class Code:
    text: str
    binding: Binding = Binding.ATOM

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


@dataclass(frozen=True)
class Line:
    name: str
    code: str
    node: Node


_INFIX = {
    Op.ADD: ("+", Binding.SUM, "plus"),
    Op.SUB: ("-", Binding.SUM, "minus"),
    Op.MUL: ("*", Binding.PRODUCT, "times"),
    Op.DIV: ("/", Binding.PRODUCT, "over"),
    Op.LT: ("<", Binding.COMPARISON, "below"),
    Op.LE: ("<=", Binding.COMPARISON, "at_most"),
    Op.GT: (">", Binding.COMPARISON, "above"),
    Op.GE: (">=", Binding.COMPARISON, "at_least"),
    Op.EQ: ("==", Binding.COMPARISON, "is"),
    Op.NE: ("!=", Binding.COMPARISON, "is_not"),
}


class Listing(ABC):
    """The variables of one generated function. A subclass supplies the dialect."""

    reserved: Reserved

    def __init__(self, op: Operator, slots: Mapping[Node, int] | None = None) -> None:
        """`slots` are the values that are read, not computed; by default all that have one."""
        assert op.kernel is not None
        self.op = op
        self.locals = Locals(self.reserved)
        self._names = op.kernel.names
        self._slots = op.kernel.slots if slots is None else slots
        self._code: dict[Node, Code] = {}

    @abstractmethod
    def literal(self, value: float, per_element: bool) -> Code: ...

    @abstractmethod
    def slot(self, index: int) -> str: ...

    @abstractmethod
    def operation(self, node: Node, operands: list[Code]) -> Code:
        """Any node but a literal or an infix operator."""

    def position(self, field: Field | None) -> int:
        """The number by which the runtime knows a tensor or a parameter."""
        assert field is not None
        return self.op.positions[field.name]

    def declare(self, node: Node) -> str:
        """Give the node a variable that the caller defines."""
        self._code[node] = Code(name := self.locals.fresh(self._label(node) or "value"))
        return name

    def code(self, node: Node) -> str:
        return self._code[node].text

    def compute(self, roots: Iterable[Node], name_roots: bool = False) -> list[Line]:
        """The lines after which `code` of each root can be used."""
        roots = list(roots)
        nodes = needed_for(roots, known={*self._code, *self._slots})
        nodes = [node for node in nodes if node not in self._code]
        operands = [(arg, n) for n in nodes if n not in self._slots for arg in n.args]
        uses = Counter([arg for arg, _ in operands] + roots)
        only_rounded = {arg for arg, user in operands if user.op is Op.SPREAD and uses[arg] == 1}

        named_roots = set(roots if name_roots else ())

        lines = []
        for node in nodes:
            self._code[node] = code = self._expression(node)
            if node.literal is not None:
                continue
            named = node in self._names and node not in only_rounded
            if named or uses[node] > 1 or len(code.text) > _LONG or node in named_roots:
                lines.append(Line(self.declare(node), code.text, node))
        return lines

    def _expression(self, node: Node) -> Code:
        if node in self._slots:
            slot = self.slot(self._slots[node])
            return Code(f"{slot} != 0", Binding.COMPARISON) if node.is_condition else Code(slot)
        if node.literal is not None and not node.is_condition:
            return self.literal(node.literal, per_element=node.op is Op.SPREAD)
        operands = [self._code[arg] for arg in node.args]
        if node.op in _INFIX:
            symbol, binding, _ = _INFIX[node.op]
            left, right = operands[0].at_least(binding), operands[1].at_least(binding + 1)
            return Code(f"{left} {symbol} {right}", binding)
        if node.op is Op.NEG:
            return Code(f"-{operands[0].at_least(Binding.ATOM)}", Binding.PREFIX)
        return self.operation(node, operands)

    def _label(self, node: Node, depth: int = 2) -> str | None:
        """The spec's name for a node, or a description such as `one_minus_beta1`."""
        if node in self._names:
            return self._names[node]
        if node.op is Op.SPREAD or [arg.literal for arg in node.args[1:]] == [1, 0]:
            return self._label(node.args[0], depth)
        if node.op is Op.CONSTANT:
            return {0: "zero", 1: "one", 2: "two", 0.5: "half"}.get(node.value)
        if node.op is Op.PARAM and node.field:
            return f"{node.field.each}_{node.value}"
        parts = [self._label(arg, depth - 1) if depth else None for arg in node.args]
        if node.op in _INFIX and all(parts):
            return f"{parts[0]}_{_INFIX[node.op][2]}_{parts[1]}"
        if len(parts) < 2:
            return "_".join(filter(None, [node.op.name.lower(), *parts]))
        return None
