"""An imported library to a folder of specs, in the style of those that people write.

A file's first line says that an import made it, and under which name. So a file that the user
wrote, or copied from an imported one, is never replaced or removed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from opgen.model.description import value_text
from opgen.model.library import Library, Operator
from opgen.model.naming import file_stems
from opgen.model.signature import Field, Param, Value
from opgen.types.tree import Type

_SETTINGS = "library.yaml"
_WIDTH = 88  # PyYAML breaks a line at the first space past this.
_TAG = "tag:yaml.org,2002:"


def spec_texts(library: Library) -> dict[str, str]:
    """The text of each file, by its name."""
    settings = {
        "library": library.name,
        "version": library.version,
        "doc": library.doc,
        "implementation": library.implementation.value,
    }
    documents = {_SETTINGS: _table({key: _text(text) for key, text in settings.items()})}
    stems = file_stems((op.name for op in library.operators), taken=["library"])
    documents |= {f"{stems[op.name]}.yaml": _operator(op) for op in library.operators}
    return {name: f"{banner(name)}\n{_dumped(node)}" for name, node in documents.items()}


def banner(name: str) -> str:
    return f"# Imported from MXNet by opgen. The next import replaces {name}."


def _operator(op: Operator) -> yaml.Node:
    pairs: dict[str, yaml.Node] = {"op": _text(op.name)}
    if op.doc:
        pairs["doc"] = _doc(op.doc)
    for key, fields in (("tensors", op.tensors), ("params", op.params)):
        if fields:
            pairs[key] = _table({field.name: _field(op, field) for field in fields})
    if op.foreign.order:
        pairs["order"] = _list(map(_text, op.foreign.order))
    return _table(pairs)


def _field(op: Operator, field: Field) -> yaml.Node:
    pairs: dict[str, yaml.Node] = {"type": _text(str(field.type))}
    if count := op.foreign.counts.get(field.name):
        pairs["count"] = _text(count)
    if isinstance(field, Param):
        if field.default and field.default.value is not None:
            pairs["default"] = _value(field.default.value, field.type)
        elif field.optional and not field.default:
            pairs["required"] = _bare("true")
    if field.doc:
        pairs["doc"] = _doc(field.doc)
    if len(pairs) == 1:
        return pairs["type"]
    inline = _table(pairs, flow=True)
    line = f"  {field.name}: {_dumped(inline)}"
    return inline if len(line) <= _WIDTH and "\n" not in field.doc else _table(pairs)


def _value(value: Value, type_: Type) -> yaml.Node:
    if isinstance(value, tuple):
        return _list(_value(item, type_) for item in value)
    if isinstance(value, str):
        return _text(value)
    return _bare(value_text(value, type_).removesuffix(".0").replace("e-0", "e-"))


def _doc(text: str) -> yaml.Node:
    return yaml.ScalarNode(f"{_TAG}str", f"{text}\n", style="|") if "\n" in text else _text(text)


def _text(text: str) -> yaml.Node:
    """Quoted wherever a YAML reader could take it for something else, as with `null` or `off`."""
    return yaml.ScalarNode(f"{_TAG}str", text)


def _bare(text: str) -> yaml.Node:
    resolver: Any = yaml.resolver.Resolver()
    return yaml.ScalarNode(resolver.resolve(yaml.ScalarNode, text, (True, False)), text)


def _list(items: Iterable[yaml.Node]) -> yaml.Node:
    return yaml.SequenceNode(f"{_TAG}seq", list(items), flow_style=True)


def _table(pairs: Mapping[str, yaml.Node], flow: bool = False) -> yaml.Node:
    nodes = [(_text(key), node) for key, node in pairs.items()]
    return yaml.MappingNode(f"{_TAG}map", nodes, flow_style=flow)


def _dumped(node: yaml.Node) -> str:
    return str(yaml.serialize(node, width=_WIDTH, allow_unicode=True))
