"""Runs a kernel's statements symbolically, to learn what each tensor holds at the end."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass, replace

from opgen.diagnostics import Problem, Report
from opgen.kernel.builder import Builder
from opgen.kernel.expressions import ARITHMETIC, Expressions
from opgen.kernel.scopes import AlreadyReported, Scope, Unset, shown_to_be
from opgen.kernel.shapes import full_shape
from opgen.kernel.syntax import Syntax
from opgen.model.bodies import Kernel, Store
from opgen.model.graph import PER_CALL, PER_ELEMENT, PER_ENTRY, Axes, Node, Op, unit_of
from opgen.model.naming import PYTHON_FIELDS
from opgen.model.shapes import names_in
from opgen.model.signature import Access, Field, Param, Signature, TensorField
from opgen.types.registry import Dtype, Family

MAX_TENSORS = 32  # The runtime keeps sets of tensors as bits.


def compile_kernel(
    syntax: Syntax, signature: Signature, broken: Collection[str], report: Report
) -> Kernel | None:
    """The kernel, or None after reporting why not. `broken` are names declared with errors."""
    text = syntax.text
    problems_before = len(report.problems)
    tensor_axes = {tensor.name: _declared_axes(tensor, signature) for tensor in signature.tensors}
    fields = _visible_fields(signature, report)
    for tensor in signature.tensors:
        with report.catching():
            _check_tensor(tensor, tensor_axes[tensor.name], signature)

    with report.catching():
        if PER_ELEMENT not in tensor_axes.values() or len(tensor_axes) > MAX_TENSORS:
            message = f"expected 1 to {MAX_TENSORS} tensors, found {len(tensor_axes)}"
            raise Problem(text.span, message, "declare them under 'tensors'")
        if all(t.optional for t in signature.tensors if tensor_axes[t.name] == PER_ELEMENT):
            message = "every per-element tensor is optional"
            raise Problem(text.span, message, "one must be required, to give an entry its shape")
        graph, shape = Builder(), full_shape(signature, tensor_axes)
        _check_axis_names(signature, fields)
        floating = frozenset(t.name for t in signature.tensors if _is_floating(t, signature))
        expressions = Expressions(syntax, graph, fields, tensor_axes, floating, shape)
        start = {PYTHON_FIELDS.spell(name): Unset(reported=True) for name in broken} | {
            name: _initial(field, name, expressions, signature)
            for name, field in fields.items()
            if isinstance(field, TensorField)
        }
        end = _Statements(syntax, expressions, report).block(syntax.statements, Scope(start))

        stores = []
        for name, field in fields.items():
            if not isinstance(field, TensorField) or field.access is Access.IN:
                continue
            value = end.variables[name]
            with report.catching():
                if isinstance(value, Unset) and not value.reported:
                    message = f"out tensor '{field.name}' is not assigned on every path"
                    raise Problem(field.span, message, f"assign '{name}'")
                if isinstance(value, Node) and value is not start[name]:
                    tensor_axes[field.name] = _final_axes(field, value, tensor_axes, signature)
                    stores.append(
                        _store(field, value, tensor_axes[field.name], expressions, signature)
                    )
        if len(report.problems) == problems_before and not broken:
            if not stores:
                hint = "assign a tensor that has 'access: inout' or 'access: out'"
                raise Problem(text.span, "no tensor is written", hint)
            is_broadcast = len({t.shape for t in signature.tensors if names_in(t.shape)}) > 1
            source = text.text.strip("\n")
            return Kernel(source, tensor_axes, tuple(stores), graph.names, shape, is_broadcast)
    return None


def _declared_axes(tensor: TensorField, signature: Signature) -> Axes:
    if tensor.is_list or names_in(tensor.shape):
        return PER_ELEMENT
    if not signature.has_lists and tensor.shape is None:
        return PER_ELEMENT
    return PER_ENTRY if tensor.per_entry else PER_CALL


def _final_axes(
    tensor: TensorField, value: Node, tensor_axes: dict[str, Axes], signature: Signature
) -> Axes:
    """Without lists, an `out` tensor that is given a reduction's result is a single value."""
    reduced = not value.per_element and value.depth > 0 and tensor.shape is None
    if reduced and not signature.has_lists and tensor.access is Access.OUT:
        others = (tensor_axes[t.name] for t in signature.tensors if t != tensor and not t.optional)
        if PER_ELEMENT in others:
            return PER_CALL
    return tensor_axes[tensor.name]


def _visible_fields(signature: Signature, report: Report) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for field in signature.fields:
        name = PYTHON_FIELDS.spell(field.each)
        first = fields.setdefault(name, field)
        # Fields whose own names collide are reported once, with the other name collisions.
        if PYTHON_FIELDS.spell(first.name) != PYTHON_FIELDS.spell(field.name):
            message = f"'{first.name}' and '{field.name}' are both called '{name}'"
            report.error(field.span, message, f"the first is at {first.span}; change one's 'each'")
    return fields


def _check_axis_names(signature: Signature, fields: dict[str, Field]) -> None:
    for axis in signature.axis_names:
        if field := fields.get(PYTHON_FIELDS.spell(axis)):
            message = f"'{field.each}' is also the name of an axis"
            raise Problem(
                field.span, message, "in a kernel that name is the axis's size; rename one"
            )


def _is_floating(tensor: TensorField, signature: Signature) -> bool:
    dtypes = signature.dtypes_of(tensor)
    return all(dtype and dtype.family is Family.FLOATING for dtype in dtypes)


def _check_tensor(tensor: TensorField, axes: Axes, signature: Signature) -> None:
    if tensor.dtype is None:
        hint = "write tensor<float32>, or tensor<T> with 'dtypes'"
        raise Problem(tensor.span, f"tensor '{tensor.name}' needs a dtype", hint)
    may_be_reduced = tensor.access is Access.OUT and not signature.has_lists
    if axes == PER_ELEMENT and not may_be_reduced and not _is_floating(tensor, signature):
        raise _not_floating(tensor)


def _not_floating(tensor: TensorField) -> Problem:
    hint = "elements are float16, bfloat16, float32 or float64"
    return Problem(tensor.span, f"tensor '{tensor.name}' must have a floating dtype", hint)


def _initial(
    tensor: TensorField, name: str, expressions: Expressions, signature: Signature
) -> Node | Unset:
    if tensor.access is Access.OUT:
        return Unset()
    graph = expressions.graph
    value = graph.read(
        Op.LOAD, expressions.axes[tensor.name], tensor, along=frozenset(expressions.axes_of(tensor))
    )
    if all(isinstance(d, Dtype) and d.family is Family.BOOL for d in signature.dtypes_of(tensor)):
        value = graph.apply(Op.NE, value, graph.constant(0))
    return graph.name(value, name)


def _store(
    tensor: TensorField, value: Node, axes: Axes, expressions: Expressions, signature: Signature
) -> Store:
    if not value.axes <= axes and (signature.has_lists or value.per_element):
        holds, given = unit_of(axes), unit_of(value.axes)
        hint = "reduce it with sum() or amax()"
        if value.axes == PER_ENTRY:
            hint = "add it up with total(), or give the tensor 'each'"
        message = f"'{tensor.name}' holds one value per {holds}, but is given one per {given}"
        raise Problem(tensor.span, message, hint)
    if lacking := expressions.in_order(value.along.difference(expressions.axes_of(tensor))):
        message = (
            f"'{tensor.name}' has no axis {lacking[0]}, but is given a value that varies along it"
        )
        raise Problem(tensor.span, message, f"reduce it, as in sum(x, {', '.join(lacking)})")
    if not _is_floating(tensor, signature):
        if axes == PER_ELEMENT:
            raise _not_floating(tensor)
        if not value.is_condition:
            message = f"'{tensor.name}' has an integer or bool dtype, so can only store a condition"
            raise Problem(tensor.span, message, "give it a floating dtype")
    number = expressions.as_number(value)
    return Store(tensor, expressions.graph.broadcast(number) if axes == PER_ELEMENT else number)


def _assigned_names(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


@dataclass(frozen=True)
class _Statements:
    syntax: Syntax
    expressions: Expressions
    report: Report

    def block(self, statements: list[ast.stmt], scope: Scope) -> Scope:
        for statement in statements:
            with self.report.catching():
                try:
                    scope = self._statement(statement, scope)
                    continue
                except AlreadyReported:
                    pass
            for name in _assigned_names(statement):
                scope = scope.assign(name, Unset(reported=True))
        return scope

    def _statement(self, statement: ast.stmt, scope: Scope) -> Scope:
        expressions = self.expressions
        match statement:
            case ast.Assign(targets, source):
                pairs = [pair for target in targets for pair in self._bind(target, source, scope)]
                for target, value in pairs:
                    scope = self._assign(target, value, scope)
                return scope
            case ast.AugAssign(ast.Name() as target, op, source) if type(op) in ARITHMETIC:
                operands = expressions.number(target, scope), expressions.number(source, scope)
                value = expressions.graph.apply(ARITHMETIC[type(op)], *operands)
                return self._assign(target, value, scope)
            case ast.If():
                return self._branch(statement, scope)
            case ast.Pass():
                return scope
        hint = "kernels have =, +=, -=, *=, /= and if/elif/else"
        raise self.syntax.error(statement, "unsupported statement", hint)

    def _bind(
        self, target: ast.expr, source: ast.expr, scope: Scope
    ) -> list[tuple[ast.expr, Node]]:
        if not isinstance(target, ast.Tuple):
            return [(target, self.expressions.value(source, scope))]
        if isinstance(source, ast.Tuple):
            values = [self.expressions.value(item, scope) for item in source.elts]
        elif isinstance(source, ast.Name):
            values = self.expressions.members(source, scope)
        else:
            raise self.syntax.error(source, "only a tuple can be unpacked")
        if len(values) != len(target.elts):
            message = f"cannot unpack {len(values)} values into {len(target.elts)} names"
            raise self.syntax.error(target, message)
        return list(zip(target.elts, values, strict=True))

    def _assign(self, target: ast.expr, value: Node, scope: Scope) -> Scope:
        if not isinstance(target, ast.Name):
            raise self.syntax.error(target, "only a name can be assigned")
        field = self.expressions.fields.get(target.id)
        if target.id in self.expressions.axis_names:
            hint = "give the new value a name of its own"
            raise self.syntax.error(target, f"cannot write to axis '{target.id}'", hint)
        if isinstance(field, Param):
            hint = "give the new value a name of its own"
            raise self.syntax.error(target, f"cannot write to parameter '{target.id}'", hint)
        if isinstance(field, TensorField) and field.access is Access.IN:
            hint = f"give '{field.name}' 'access: inout', or give the value a name of its own"
            raise self.syntax.error(target, f"cannot write to in tensor '{target.id}'", hint)
        if field is None and (seen := self.expressions.seen_as.get(target.id)):
            hint = f"the kernel sees one value of it, as '{seen}'"
            raise self.syntax.error(target, f"cannot write to '{target.id}' as a whole", hint)
        self.expressions.require_guard(target, scope)
        self.expressions.graph.name(value, target.id)
        return scope.assign(target.id, value)

    def _branch(self, statement: ast.If, scope: Scope) -> Scope:
        test = self.expressions.condition(statement.test, scope)
        taken = self.block(statement.body, scope.assuming(statement.test, True, test.axes))
        other = self.block(statement.orelse, scope.assuming(statement.test, False, test.axes))
        variables = {**taken.variables, **other.variables}
        absent_if, absent_else = (
            shown_to_be(statement.test, outcome, present=False) for outcome in (True, False)
        )
        assigned = _assigned_names(statement)
        for name in [name for name in variables if name in assigned]:
            a, b = taken.variables.get(name, Unset()), other.variables.get(name, Unset())
            # An absent tensor's value is never used, so the other branch's will do.
            a, b = b if name in absent_if else a, a if name in absent_else else b
            if isinstance(a, Node) and isinstance(b, Node):
                variables[name] = merged = self.expressions.select(test, a, b)
                self.expressions.graph.name(merged, name)
            else:
                variables[name] = Unset(reported=Unset(reported=True) in (a, b))
        return replace(scope, variables=variables)
