"""One entry of an operator's `tensors` or `params` to a field of the model."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from opgen.diagnostics import Problem, Report
from opgen.model.shapes import REST, TensorShape
from opgen.model.signature import Access, Bound, Default, Param, Relation, TensorField, Value
from opgen.spec import keys
from opgen.spec.dialects import Dialect
from opgen.spec.nodes import Items, Node, Table, Text
from opgen.spec.values import read_bool, read_number, read_value
from opgen.types.parser import Aliases
from opgen.types.registry import SCALARS, Scalar
from opgen.types.tree import List, Shape, Tensor, Tuple, Type, innermost, required

MAX_RANK = 64
MAX_LENGTH = 1024


@dataclass(frozen=True)
class FieldReader:
    """Reads the fields of one operator."""

    dialect: Dialect
    aliases: Aliases
    variables: Collection[str] | None
    has_kernel: bool
    given: dict[str, keys.Keys] = field(default_factory=dict)
    """The keys of each field so far."""

    def _start(
        self, key: Text, node: Node, known: Collection[str], report: Report
    ) -> tuple[str, Type, keys.Keys]:
        name = self.dialect.names.read(key)
        if isinstance(node, Text):
            node = Table(node.span, ((Text(node.span, "type"), node),))
        given = self.given[name] = keys.read_keys(node, known, report)
        if "type" not in given:
            raise Problem(key.span, "missing key 'type'", "write it like {type: float}")
        return name, keys.read_type(given.nodes["type"], self.aliases, self.variables), given

    def tensor(self, key: Text, node: Node, report: Report) -> TensorField:
        """The tensor. It is marked per entry as if the operator had lists."""
        name, type_, given = self._start(key, node, self.dialect.tensor, report)
        if not isinstance(innermost(type_), Tensor):
            message = f"{type_} is not a tensor type"
            raise Problem(given.nodes["type"].span, message, "move the field to 'params'")
        for option in ("rank", "strided", "like"):
            if self.has_kernel and option in given:
                hint = "a kernel takes tensors of any rank and strides, and shapes its own outputs"
                message = f"'{option}' is for operators without a kernel"
                report.error(given.nodes[option].span, message, hint)
            elif option != "strided" and option in given and "shape" in given:
                message = f"'{option}' cannot go with 'shape'"
                report.error(given.nodes[option].span, message, "the shape says as much; drop it")
        read_access = partial(keys.read_choice, what="access", choices=list(Access))
        return TensorField(
            name=name,
            type=type_,
            doc=given.read("doc", keys.read_doc, ""),
            each=given.read("each", keys.read_name, name),
            per_entry="each" in given and not isinstance(required(type_), List),
            span=key.span,
            access=Access(given.read("access", read_access, Access.IN)),
            rank=given.read("rank", partial(_read_count, most=MAX_RANK, least=0), None),
            strided=given.read("strided", read_bool, False),
            like=given.read("like", keys.read_name, None),
            shape=given.read("shape", _read_shape, None),
            formerly=given.read("formerly", keys.read_name, None),
        )

    def param(self, key: Text, node: Node, report: Report, has_lists: bool) -> Param:
        name, type_, given = self._start(key, node, self.dialect.parameter, report)
        if isinstance(innermost(type_), Tensor):
            message = f"{type_} is a tensor type"
            raise Problem(given.nodes["type"].span, message, "move the field to 'tensors'")
        param = Param(
            name=name,
            type=type_,
            doc=given.read("doc", keys.read_doc, ""),
            each=given.read("each", keys.read_name, name),
            per_entry=has_lists and "each" in given and isinstance(required(type_), Tuple),
            span=key.span,
            bounds=_read_bounds(given, type_),
        )
        param = replace(param, length=given.read("length", partial(_read_length, param), None))
        is_required = self.dialect.is_required(given)
        absent = Default(None) if param.optional and not is_required else None
        return replace(param, default=given.read("default", partial(_read_default, param), absent))


def _read_count(node: Node, least: int, most: int) -> int:
    count = int(read_number(node, SCALARS["int64"]))
    if not least <= count <= most:
        raise Problem(node.span, f"expected a count from {least} to {most}, found {count}")
    return count


def _read_shape(node: Node) -> TensorShape:
    if not isinstance(node, Items):
        hint = "write it like [..., n]"
        raise Problem(node.span, f"expected a list, found {keys.describe(node)}", hint)
    shape = tuple(map(_read_axis, node.items))
    if shape.count(REST) > 1:
        raise Problem(node.span, f"a shape has at most one '{REST}'", "give the other axes names")
    if len(shape) > MAX_RANK:
        raise Problem(node.span, f"more than {MAX_RANK} axes")
    return shape


def _read_axis(node: Node) -> str | int:
    text = keys.read_text(node, "a name or a size").text
    if text.lstrip("+-")[:1].isdigit():
        return _read_count(node, least=0, most=2**63 - 1)
    return text if text == REST else keys.read_name(node)


def _read_length(param: Param, node: Node) -> int:
    if not isinstance(required(param.type), Tuple | Shape):
        raise Problem(node.span, f"'length' needs a tuple or shape, not {param.type}")
    if param.per_entry:
        hint = "'each' gives it one value per entry; drop 'each' or 'length'"
        raise Problem(node.span, "a per-entry tuple has no fixed length", hint)
    return _read_count(node, least=1, most=MAX_LENGTH)


def _read_bounds(given: keys.Keys, type_: Type) -> tuple[Bound, ...]:
    scalar = innermost(type_)
    bounds: list[Bound] = []

    def read_bound(relation: Relation, node: Node) -> Bound:
        if not (isinstance(scalar, Scalar) and scalar.is_number):
            raise Problem(node.span, f"'{relation.key}' needs numbers, not {type_}")
        bound = Bound(relation, read_number(node, scalar))
        for other in bounds:
            opposed = other.relation.symbol[0] != relation.symbol[0]
            if opposed and not (other.admits(bound.limit) and bound.admits(other.limit)):
                message = f"no value satisfies both '{other.relation.key}' and '{relation.key}'"
                raise Problem(node.span, message)
        return bound

    for relation in Relation:
        if bound := given.read(relation.key, partial(read_bound, relation), None):
            bounds.append(bound)
    return tuple(bounds)


def _read_default(param: Param, node: Node) -> Default:
    nested = isinstance(required(param.value_type), Tuple | Shape)
    if param.per_entry and isinstance(node, Items) and not nested:
        hint = "write one value: every entry gets it"
        raise Problem(node.span, "the default of a per-entry tuple is a list", hint)
    value = read_value(node, param.value_type)
    if isinstance(value, tuple) and param.length not in (None, len(value)):
        raise Problem(node.span, f"the default has {len(value)} values, not {param.length}")
    for number in _numbers(value):
        for bound in param.bounds:
            if not bound.admits(number):
                message = f"the default must be {bound.relation.phrase} its '{bound.relation.key}'"
                raise Problem(node.span, message)
    return Default(value)


def _numbers(value: Value) -> Iterator[float]:
    if isinstance(value, tuple):
        for item in value:
            yield from _numbers(item)
    elif isinstance(value, int | float):
        yield value
