"""Turns a function that is written in Python into a graph of primitives, once for each precision.

The function runs on `Value`s, whose operators add nodes to a graph. Its local variables give the
nodes their names, so the generated C and Numba code reads like the definition.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import FrameType
from typing import TypeAlias

import numpy as np

from opgen.kernel.builder import Builder
from opgen.model.graph import Kind, Node, Op, needed_for

PRECISIONS = (Kind.FLOAT32, Kind.FLOAT64)


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    bits: int
    fraction_bits: int

    @property
    def bias(self) -> int:
        return int(2 ** (self.bits - self.fraction_bits - 2) - 1)

    def encode(self, number: float) -> int:
        return int(np.array(number, f"f{self.bits // 8}").view(f"u{self.bits // 8}"))


_FORMATS = {Kind.FLOAT32: Format(32, 23), Kind.FLOAT64: Format(64, 52)}


class _Trace(Builder):
    def __init__(self, precision: Kind) -> None:
        super().__init__()
        self.precision = precision
        self.frames: dict[FrameType, None] = {}
        """Those of the Python functions that have made nodes, in order."""

    def value(self, node: Node) -> Value:
        frame = inspect.currentframe()
        while frame and frame.f_globals is globals():
            frame = frame.f_back
        if frame:
            self.frames[frame] = None
        return Value(self, node)


Operand: TypeAlias = "Value | float"


def _operator(op: Op, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda a, b: apply(op, b, a) if swapped else apply(op, a, b)


@dataclass(frozen=True, eq=False)
class Value:
    """A real number, a word of bits or a condition. A Python number beside it takes its kind."""

    trace: _Trace
    node: Node

    __add__, __radd__ = _operator(Op.ADD), _operator(Op.ADD, swapped=True)
    __sub__, __rsub__ = _operator(Op.SUB), _operator(Op.SUB, swapped=True)
    __mul__, __rmul__ = _operator(Op.MUL), _operator(Op.MUL, swapped=True)
    __truediv__, __rtruediv__ = _operator(Op.DIV), _operator(Op.DIV, swapped=True)
    __lshift__, __rshift__ = _operator(Op.SHIFT_LEFT), _operator(Op.SHIFT_RIGHT)
    __lt__, __le__ = _operator(Op.LT), _operator(Op.LE)
    __gt__, __ge__ = _operator(Op.GT), _operator(Op.GE)
    __eq__, __ne__ = _operator(Op.EQ), _operator(Op.NE)  # type: ignore[assignment]

    def __and__(self, other: Operand) -> Value:
        return apply(Op.AND if self.node.is_condition else Op.BIT_AND, self, other)

    def __or__(self, other: Operand) -> Value:
        return apply(Op.OR if self.node.is_condition else Op.BIT_OR, self, other)

    def __neg__(self) -> Value:
        return apply(Op.NEG, self)

    def __abs__(self) -> Value:
        return apply(Op.ABS, self)

    def __bool__(self) -> bool:
        raise TypeError("a traced function cannot branch on a value: use select()")

    @property
    def format(self) -> Format:
        """That of the precision which is being traced."""
        return _FORMATS[self.trace.precision]

    def named(self, name: str) -> Value:
        self.trace.name(self.node, name)
        return self


def _nodes(operands: tuple[Operand, ...]) -> tuple[_Trace, list[Node]]:
    values = [it for it in operands if isinstance(it, Value)]
    trace = values[0].trace
    kind = next((it.node.kind for it in values if not it.node.is_condition), trace.precision)
    number = float if kind in PRECISIONS else int
    return trace, [
        it.node if isinstance(it, Value) else trace.constant(number(it), kind) for it in operands
    ]


def apply(op: Op, *operands: Operand) -> Value:
    trace, nodes = _nodes(operands)
    return trace.value(trace.apply(op, *nodes))


def select(test: Value, if_true: Operand, if_false: Operand) -> Value:
    return apply(Op.SELECT, test, if_true, if_false)


def bits(x: Value) -> Value:
    return apply(Op.BITS, x)


def from_bits(word: Value) -> Value:
    return apply(Op.FROM_BITS, word)


@dataclass(frozen=True)
class Body:
    parameters: tuple[Node, ...]
    result: Node
    names: Mapping[Node, str]

    @cached_property
    def nodes(self) -> list[Node]:
        return needed_for([self.result])


@dataclass(frozen=True, eq=False)
class Function:
    """Decorates a definition. Its parameters are real numbers, all of one precision."""

    definition: Callable[..., Value]

    @property
    def name(self) -> str:
        return self.definition.__name__.rstrip("_")

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.definition) or ""

    @property
    def arity(self) -> int:
        return self.definition.__code__.co_argcount

    @cached_property
    def bodies(self) -> Mapping[Kind, Body]:
        return {precision: self._traced(precision) for precision in PRECISIONS}

    def __call__(self, *operands: Operand) -> Value:
        """A call from another definition."""
        trace, nodes = _nodes(operands)
        return trace.value(self.call(trace, *nodes))

    def call(self, builder: Builder, *args: Node) -> Node:
        is_condition = self.bodies[Kind.FLOAT64].result.is_condition
        return builder.call(self.name, *args, is_condition=is_condition)

    def _traced(self, precision: Kind) -> Body:
        trace = _Trace(precision)
        arguments = [
            Value(trace, trace.argument(position, precision)).named(name)
            for position, name in enumerate(inspect.signature(self.definition).parameters)
        ]
        result = self.definition(*arguments)
        for frame in trace.frames:
            for name in frame.f_code.co_varnames[frame.f_code.co_argcount :]:
                if isinstance(value := frame.f_locals.get(name), Value):
                    value.named(name)
        return Body(tuple(it.node for it in arguments), result.node, trace.names)
