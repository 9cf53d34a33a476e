"""Types a kernel's expressions and adds them to the graph."""

from __future__ import annotations

import ast
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

from opgen.diagnostics import Problem, quoted, suggest
from opgen.kernel.builder import Builder
from opgen.kernel.functions import FUNCTIONS, exact
from opgen.kernel.syntax import Syntax
from opgen.model.graph import PER_CALL, PER_ELEMENT, PER_ENTRY, Axes, Axis, Kind, Node, Op, unit_of
from opgen.model.naming import PYTHON_FIELDS
from opgen.model.shapes import REST, TensorShape, names_in
from opgen.model.signature import Field, Param, Relation, TensorField
from opgen.types.registry import Family, Scalar
from opgen.types.tree import Enum, Optional, Shape, Tuple, Type, innermost, required

MAX_EXPONENT = 1_000_000
MAX_CHAINED_REDUCTIONS = 32  # Each is a pass that repeats the work of those before it.

ARITHMETIC = {ast.Add: Op.ADD, ast.Sub: Op.SUB, ast.Mult: Op.MUL, ast.Div: Op.DIV}
_COMPARISONS = {ast.Lt: Op.LT, ast.LtE: Op.LE, ast.Gt: Op.GT, ast.GtE: Op.GE}
_COMPARISONS |= {ast.Eq: Op.EQ, ast.NotEq: Op.NE}
_PRIMITIVES = {"sqrt": Op.SQRT, "abs": Op.ABS}
_DEFINED = {name: it for name, it in FUNCTIONS.items() if it is not exact.round_to}
_REDUCTIONS = ("sum", "mean", "amax", "any", "all")
_FUNCTIONS = (*_PRIMITIVES, *_DEFINED, "numel", "epsilon", "round_like", *_REDUCTIONS, "total")


class AlreadyReported(Exception):
    """The expression uses a name whose definition had an error."""


@dataclass(frozen=True)
class Unset:
    """A variable without a usable value."""

    reported: bool = False


@dataclass(frozen=True)
class Scope:
    """What holds at one point of the kernel."""

    variables: Mapping[str, Node | Unset]
    present: frozenset[str] = frozenset()
    """The optional fields and members, as written, that a guard has shown to be given."""
    condition: Axes = PER_CALL
    """The axes along which the conditions around this point vary."""

    def assign(self, name: str, value: Node | Unset) -> Scope:
        return replace(self, variables={**self.variables, name: value})

    def assuming(self, test: ast.expr, outcome: bool, axes: Axes = PER_CALL) -> Scope:
        present = self.present | shown_to_be(test, outcome, present=True)
        return replace(self, present=present, condition=self.condition | axes)


def shown_to_be(test: ast.expr, outcome: bool, *, present: bool) -> set[str]:
    """The optionals that this outcome of a test shows to be present, or else absent."""
    match test:
        case ast.Compare(tested, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            return (
                {ast.unparse(tested)}
                if (isinstance(op, ast.IsNot) == outcome) == present
                else set()
            )
        case ast.UnaryOp(ast.Not(), operand):
            return shown_to_be(operand, not outcome, present=present)
        case ast.BoolOp(op, values) if isinstance(op, ast.And) == outcome:
            return set().union(*(shown_to_be(value, outcome, present=present) for value in values))
    return set()


@dataclass(frozen=True)
class Expressions:
    syntax: Syntax
    graph: Builder
    fields: Mapping[str, Field]
    """The operator's fields by the names that the kernel sees."""
    axes: Mapping[str, Axes]
    floating: frozenset[str]
    """The tensors whose dtype is always a floating one."""
    shape: TensorShape = ()
    """The one with all the named axes."""

    @cached_property
    def seen_as(self) -> dict[str, str]:
        """The kernel's name for each field."""
        return {field.name: seen for seen, field in self.fields.items()}

    @cached_property
    def axis_names(self) -> dict[str, str]:
        """The named axes, in order, by the names that the kernel sees."""
        return {it if it == REST else PYTHON_FIELDS.spell(it): it for it in names_in(self.shape)}

    def axes_of(self, tensor: TensorField) -> tuple[str, ...]:
        return names_in(tensor.shape or self.shape) if self.axes[tensor.name] == PER_ELEMENT else ()

    def in_order(self, axes: Container[str]) -> list[str]:
        return [axis for axis in self.axis_names.values() if axis in axes]

    def number(self, node: ast.expr, scope: Scope) -> Node:
        return self.as_number(self.value(node, scope))

    def as_number(self, value: Node) -> Node:
        if not value.is_condition:
            return value
        return self.graph.apply(Op.SELECT, value, self.graph.constant(1), self.graph.constant(0))

    def condition(self, node: ast.expr, scope: Scope) -> Node:
        value = self.value(node, scope)
        if value.is_condition:
            return value
        return self.graph.apply(Op.NE, value, self.graph.constant(0))

    def select(self, test: Node, if_true: Node, if_false: Node) -> Node:
        if if_true is if_false:
            return if_true
        if test.op is Op.NOT and test.args[0].op is Op.PRESENT:  # Which a back end may know early.
            return self.select(test.args[0], if_false, if_true)
        if if_true.is_condition != if_false.is_condition:
            if_true, if_false = self.as_number(if_true), self.as_number(if_false)
        return self.graph.apply(Op.SELECT, test, if_true, if_false)

    def value(self, node: ast.expr, scope: Scope) -> Node:
        graph = self.graph
        match node:
            case ast.Constant(bool(truth)):
                return graph.constant(truth, Kind.CONDITION)
            case ast.Constant(int(number) | float(number)):
                if number > 1.7976931348623157e308:
                    raise self.syntax.error(node, "number out of range for double")
                return graph.constant(float(number))
            case ast.Name():
                return self._name(node, scope)
            case ast.Subscript(ast.Name() as name, index):
                return self._member(name, index, scope)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(operand, scope)
            case ast.UnaryOp(ast.USub(), operand):
                value = self.number(operand, scope)
                is_literal = value.op is Op.CONSTANT
                return (
                    graph.constant(-float(value.value))
                    if is_literal
                    else graph.apply(Op.NEG, value)
                )
            case ast.UnaryOp(ast.Not(), operand):
                return graph.apply(Op.NOT, self.condition(operand, scope))
            case ast.BinOp(base, ast.Pow(), exponent):
                return self._power(self.number(base, scope), exponent, scope)
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                operands = self.number(left, scope), self.number(right, scope)
                return graph.apply(ARITHMETIC[type(op)], *operands)
            case ast.BoolOp():
                return self._logic(node, scope)
            case ast.Compare(first, ops, rest):
                links = zip([first, *rest], ops, rest, strict=False)
                tests = [self._compare(left, op, right, scope) for left, op, right in links]
                return reduce(partial(graph.apply, Op.AND), tests)
            case ast.IfExp(test, body, orelse):
                chosen = self.condition(test, scope)
                if_true = self.value(body, scope.assuming(test, True, chosen.axes))
                if_false = self.value(orelse, scope.assuming(test, False, chosen.axes))
                return self.select(chosen, if_true, if_false)
            case ast.Call(ast.Name(function), _, []):
                return self._call(node, function, scope)
        hint = "kernels have + - * / **, comparisons, and, or, not, 'a if c else b' and functions"
        text = ast.get_source_segment(self.syntax.text.text, node) or ""
        raise self.syntax.error(node, f"unsupported expression {quoted(text)}", hint)

    def members(self, name: ast.Name, scope: Scope) -> list[Node]:
        """The values of a parameter that is a tuple of fixed length."""
        param, item, length = self._fixed_tuple(name, scope)
        if isinstance(item, Optional):
            hint = f"use each under its guard, as in 'if {name.id}[0] is not None:'"
            raise self.syntax.error(name, f"the members of '{name.id}' are optional", hint)
        return [self._scalar(name, param, item, index) for index in range(length)]

    def _fixed_tuple(self, name: ast.Name, scope: Scope) -> tuple[Param, Type, int]:
        param = self._param(name, scope)
        type_ = param and required(param.value_type)
        if param is None or not isinstance(type_, Tuple | Shape):
            self._name(name, scope)
            raise self.syntax.error(name, f"'{name.id}' is not a tuple")
        if param.length is None:
            hint = "give it a 'length', or 'each' for one value per entry"
            raise self.syntax.error(name, f"'{name.id}' has no fixed length", hint)
        return param, type_.item, param.length

    def _position(self, name: ast.Name, index: ast.expr, length: int) -> int:
        position = _integer_literal(index)
        if position is None or not -length <= position < length:
            message = f"the index of '{name.id}' must be a literal from 0 to {length - 1}"
            raise self.syntax.error(index, message)
        return position % length

    def _member(self, name: ast.Name, index: ast.expr, scope: Scope) -> Node:
        param, item, length = self._fixed_tuple(name, scope)
        position = self._position(name, index, length)
        text = f"{name.id}[{ast.unparse(index)}]"
        if isinstance(item, Optional) and text not in scope.present:
            hint = f"use it under 'if {text} is not None:'"
            raise self.syntax.error(name, f"optional '{text}' is used without its guard", hint)
        return self._scalar(name, param, required(item), position)

    def _has_member(self, name: ast.Name, index: ast.expr, scope: Scope) -> Node:
        param, item, length = self._fixed_tuple(name, scope)
        if not isinstance(item, Optional):
            raise self.syntax.error(name, f"the members of '{name.id}' are never None")
        position = self._position(name, index, length)
        return self.graph.name(self.graph.has_member(param, position), f"has_{name.id}_{position}")

    def _name(self, name: ast.Name, scope: Scope) -> Node:
        value = scope.variables.get(name.id)
        if isinstance(value, Unset) and value.reported:
            raise AlreadyReported
        if value:
            self.require_guard(name, scope)
        if isinstance(value, Node):
            return value
        if param := self._param(name, scope):
            return self._scalar(name, param, required(param.value_type))
        if axis := self.axis_names.get(name.id):
            return self.graph.name(self.graph.size([axis]), name.id)
        if value:
            hint = "assign it before this line, or in every branch"
            raise self.syntax.error(name, f"'{name.id}' is not assigned on every path", hint)
        hint = suggest(name.id, {**self.fields, **scope.variables})
        if name.id in self.seen_as:
            hint = f"the kernel sees one value of it, as '{self.seen_as[name.id]}'"
        raise self.syntax.error(name, f"unknown name {quoted(name.id)}", hint)

    def _param(self, node: ast.expr, scope: Scope) -> Param | None:
        """The parameter that `node` names, which must be guarded if it is optional."""
        if not isinstance(node, ast.Name) or node.id in scope.variables:
            return None
        if not isinstance(param := self.fields.get(node.id), Param):
            return None
        members = required(param.type)
        if param.per_entry and isinstance(members, Tuple) and isinstance(members.item, Optional):
            hint = f"make the whole optional: optional<tuple<{members.item.item}>>"
            raise self.syntax.error(node, f"the members of '{param.name}' are optional", hint)
        self.require_guard(node, scope)
        return param

    def require_guard(self, name: ast.Name, scope: Scope) -> None:
        field = self.fields.get(name.id)
        if field and field.optional and name.id not in scope.present:
            hint = f"use it under 'if {name.id} is not None:'"
            raise self.syntax.error(name, f"optional '{name.id}' is used without its guard", hint)

    def _read(self, param: Param, index: int = 0) -> Node:
        return self.graph.read(Op.PARAM, PER_ENTRY if param.per_entry else PER_CALL, param, index)

    def _scalar(self, name: ast.Name, param: Param, type_: Type, index: int = 0) -> Node:
        if not isinstance(type_, Scalar) or type_.family is Family.TEXT:
            hint = "a kernel computes with numbers and bools"
            if isinstance(type_, Enum):
                hint = f'compare it with a member: {name.id} == "{type_.members[0]}"'
            elif isinstance(type_, Tuple | Shape):
                hint = f"write {name.id}[0] with a 'length', or give it 'each' for one per entry"
            raise self.syntax.error(name, f"'{name.id}' is {type_}, not a number", hint)
        value = self._read(param, index)
        if type_.family is Family.BOOL:
            value = self.graph.apply(Op.NE, value, self.graph.constant(0))
        if param.length is None:
            self.graph.name(value, name.id)
        return value

    def _power(self, base: Node, exponent: ast.expr, scope: Scope) -> Node:
        graph, count = self.graph, _integer_literal(exponent)
        if count is None:
            return self._variable_power(base, self.number(exponent, scope))
        if abs(count) > MAX_EXPONENT:
            raise self.syntax.error(exponent, f"exponent larger than {MAX_EXPONENT:,}")
        if count == 0:
            one = graph.constant(1)
            return graph.broadcast(one, base.along) if base.per_element else one
        factors = []
        for bit in reversed(f"{abs(count):b}"):
            factors += [base] if bit == "1" else []
            base = graph.apply(Op.MUL, base, base)
        result = reduce(partial(graph.apply, Op.MUL), factors)
        return graph.apply(Op.DIV, graph.constant(1), result) if count < 0 else result

    def _variable_power(self, base: Node, exponent: Node) -> Node:
        graph = self.graph
        source = exponent.args[0] if exponent.op is Op.NEG else exponent
        param = source.field
        if not (source.op is Op.PARAM and isinstance(param, Param) and _holds_integers(param)):
            return FUNCTIONS["pow"].call(graph, base, exponent)
        # From 2**63 on, an exponent is even and every power is 0, 1 or infinite.
        size = exact.min_.call(graph, graph.apply(Op.ABS, exponent), graph.constant(2.0**63))
        power = graph.apply(Op.POWER, base, graph.name(size, f"capped_{param.each}"))
        if source is exponent and _is_never_negative(param):
            return power
        is_negative = graph.apply(Op.LT, exponent, graph.constant(0))
        inverse = graph.apply(Op.DIV, graph.constant(1), power)
        return graph.apply(Op.SELECT, is_negative, inverse, power)

    def _logic(self, node: ast.BoolOp, scope: Scope) -> Node:
        is_and, tests = isinstance(node.op, ast.And), []
        for operand in node.values:
            tests.append(self.value(operand, scope))
            if not tests[-1].is_condition:
                hint = "compare it, as in 'x != 0'"
                raise self.syntax.error(operand, "'and' and 'or' take conditions", hint)
            scope = scope.assuming(operand, is_and)
        return reduce(partial(self.graph.apply, Op.AND if is_and else Op.OR), tests)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, scope: Scope) -> Node:
        match left, op, right:
            case ast.Name() as name, ast.Is() | ast.IsNot(), ast.Constant(None):
                field = self.fields.get(name.id)
                if field is None or not field.optional:
                    self._name(name, scope)
                    raise self.syntax.error(name, f"'{name.id}' is not optional, so never None")
                present = self.graph.present(field)
                self.graph.name(present, f"has_{name.id}")
                return present if isinstance(op, ast.IsNot) else self.graph.apply(Op.NOT, present)
            case ast.Subscript(ast.Name() as name, at), ast.Is() | ast.IsNot(), ast.Constant(None):
                present = self._has_member(name, at, scope)
                return present if isinstance(op, ast.IsNot) else self.graph.apply(Op.NOT, present)
            case ast.Name() as name, ast.Eq() | ast.NotEq(), ast.Constant(str(member)):
                return self._is_member(name, op, right, member, scope)
            case ast.Constant(str(member)), ast.Eq() | ast.NotEq(), ast.Name() as name:
                return self._is_member(name, op, left, member, scope)
            case _ if type(op) in _COMPARISONS:
                operands = self.number(left, scope), self.number(right, scope)
                return self.graph.apply(_COMPARISONS[type(op)], *operands)
        hint = "kernels have < <= > >= == != and 'x is None'"
        raise self.syntax.error(left, "unsupported comparison", hint)

    def _is_member(
        self, name: ast.Name, op: ast.cmpop, literal: ast.expr, member: str, scope: Scope
    ) -> Node:
        param = self._param(name, scope)
        type_ = param and required(param.value_type)
        if param is None or not isinstance(type_, Enum):
            self._name(name, scope)
            raise self.syntax.error(name, f"'{name.id}' is not an enum")
        if member not in type_.members:
            message = f"{quoted(member)} is not a member of '{name.id}'"
            raise self.syntax.error(literal, message, suggest(member, type_.members))
        self.graph.name(self._read(param), name.id)
        number = self.graph.constant(type_.members.index(member))
        test = self.graph.apply(_COMPARISONS[type(op)], self._read(param), number)
        self.graph.name(test, f"{name.id}_is{'_not' * (test.op is Op.NE)}_{member}")
        return test

    def _call(self, call: ast.Call, function: str, scope: Scope) -> Node:
        graph = self.graph

        def arguments(count: int) -> list[ast.expr]:
            if len(call.args) != count:
                noun = "argument" if count == 1 else "arguments"
                message = f"{function}() takes {count} {noun}, not {len(call.args)}"
                takes_axes = function in _REDUCTIONS and call.args
                hint = (
                    "to reduce along an axis, name it in a tensor's 'shape'" if takes_axes else ""
                )
                raise self.syntax.error(call, message, hint)
            return call.args

        if function in _PRIMITIVES:
            return graph.apply(_PRIMITIVES[function], self.number(arguments(1)[0], scope))
        if function in ("min", "max"):
            values = [self.number(arg, scope) for arg in arguments(max(2, len(call.args)))]
            return reduce(partial(_DEFINED[function].call, graph), values)
        if defined := _DEFINED.get(function):
            return defined.call(graph, *(self.number(a, scope) for a in arguments(defined.arity)))
        if function == "numel":
            tensor = self._tensor(arguments(1)[0], scope)
            if self.axes[tensor.name] != PER_ELEMENT:
                raise self.syntax.error(call, f"'{tensor.name}' is not a per-element tensor")
            axes_of = self.axes_of(tensor)
            is_full = len(axes_of) == len(self.axis_names)
            return graph.read(Op.NUMEL, PER_ENTRY) if is_full else graph.size(axes_of)
        if function in ("epsilon", "round_like"):
            *rounded, model = arguments(1 if function == "epsilon" else 2)
            tensor = self._tensor(model, scope)
            if tensor.name not in self.floating:
                raise self.syntax.error(model, f"'{tensor.name}' must have a floating dtype")
            axes = self.axes[tensor.name] - {Axis.ELEMENT}
            if not rounded:
                return _limit(graph, "eps", tensor, axes)
            return round_like(graph, self.number(rounded[0], scope), tensor, axes)
        if function in _REDUCTIONS:
            argument, *named = call.args if call.args and self.shape else arguments(1)
            return self._reduce(call, function, argument, self._named_axes(named), scope)
        if function == "total":
            return self._total(call, arguments(1)[0], scope)
        message = f"unknown function {quoted(function)}"
        raise self.syntax.error(call.func, message, suggest(function, _FUNCTIONS))

    def _tensor(self, node: ast.expr, scope: Scope) -> TensorField:
        field = self.fields.get(node.id) if isinstance(node, ast.Name) else None
        if not isinstance(field, TensorField):
            self.value(node, scope)
            raise self.syntax.error(node, "expected the name of a tensor")
        assert isinstance(node, ast.Name)
        self.require_guard(node, scope)
        return field

    def _under(self, call: ast.Call, function: str, scope: Scope) -> Problem:
        message = f"{function}() under a per-{unit_of(scope.condition)} condition"
        hint = "compute it before the condition, or move the condition into its argument"
        return self.syntax.error(call, message, hint)

    def _named_axes(self, nodes: list[ast.expr]) -> list[str]:
        found = []
        for node in nodes:
            text = ast.unparse(node)
            if (axis := self.axis_names.get(text)) is None:
                hint = f"the axes are {', '.join(self.axis_names)}"
                raise self.syntax.error(node, f"{quoted(text)} is not an axis", hint)
            if axis in found:
                raise self.syntax.error(node, f"axis {text} is named twice")
            found.append(axis)
        return found

    def _reduce(
        self, call: ast.Call, function: str, argument: ast.expr, named: list[str], scope: Scope
    ) -> Node:
        graph = self.graph
        if Axis.ELEMENT in scope.condition:
            raise self._under(call, function, scope)
        term = (self.condition if function in ("any", "all") else self.number)(argument, scope)
        if not term.per_element:
            hint = "total() adds over the entries, and numel() counts elements"
            raise self.syntax.error(argument, f"{function}() needs a per-element value", hint)
        if term.depth >= MAX_CHAINED_REDUCTIONS:
            message = f"more than {MAX_CHAINED_REDUCTIONS} reductions that each need the one before"
            raise self.syntax.error(call, message, "split the operator")
        axes = self.in_order(named or term.along)

        def reduced(op: Op, terms: Node) -> Node:
            return graph.reduce(op, terms, axes) if axes else graph.apply(op, terms)

        if function in ("sum", "amax"):
            return reduced(Op[function.upper()], term)
        if function == "mean":
            sum_ = reduced(Op.SUM, term)
            return graph.apply(
                Op.DIV, sum_, graph.size(axes) if axes else graph.read(Op.NUMEL, PER_ENTRY)
            )
        # Both ask whether some element is a witness; with none, amax is 0 or -inf.
        witness = term if function == "any" else graph.apply(Op.NOT, term)
        largest = reduced(Op.AMAX, self.as_number(witness))
        return graph.apply(Op.GT if function == "any" else Op.LE, largest, graph.constant(0))

    def _total(self, call: ast.Call, argument: ast.expr, scope: Scope) -> Node:
        if scope.condition != PER_CALL:
            raise self._under(call, "total", scope)
        term = self.number(argument, scope)
        if term.per_element:
            raise self.syntax.error(
                argument, "total() needs a per-entry value", "use total(sum(x))"
            )
        return self.graph.apply(Op.TOTAL, term)


def round_like(graph: Builder, value: Node, tensor: TensorField, axes: Axes) -> Node:
    """The value rounded to the tensor's dtype, which may differ along `axes`."""
    limits = [_limit(graph, name, tensor, axes) for name in ("eps", "tiny", "max")]
    return exact.round_to.call(graph, value, *limits)


def _limit(graph: Builder, name: str, tensor: TensorField, axes: Axes) -> Node:
    return graph.name(graph.read(Op.FORMAT, axes, tensor, name=name), f"{tensor.each}_{name}")


def _integer_literal(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(int(value)) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    return None


def _holds_integers(param: Param) -> bool:
    scalar = innermost(param.type)
    return isinstance(scalar, Scalar) and scalar.is_integer


def _is_never_negative(param: Param) -> bool:
    return any(b.relation in (Relation.MIN, Relation.ABOVE) and b.limit >= 0 for b in param.bounds)
