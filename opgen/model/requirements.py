"""A condition between an operator's parameters, which every call must satisfy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from opgen.model.graph import Node, needed_for
from opgen.model.signature import Param


@dataclass(frozen=True)
class Requirement:
    text: str
    """As the spec has it, on one line."""
    test: Node = field(compare=False)
    names: Mapping[Node, str] = field(compare=False)

    @cached_property
    def nodes(self) -> list[Node]:
        return needed_for([self.test])

    @cached_property
    def params(self) -> list[Param]:
        """Those that it mentions, in the text's order."""
        return list(dict.fromkeys(it.field for it in self.nodes if isinstance(it.field, Param)))
