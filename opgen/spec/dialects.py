"""What an operator's spec may say, which depends on whose code implements the operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from opgen.model.bodies import Body, HandWritten
from opgen.model.signature import Signature
from opgen.spec import keys


@dataclass(frozen=True)
class Dialect:
    names: keys.NameRule
    """For operators and their fields."""
    operator: Mapping[str, str]
    tensor: Mapping[str, str]
    parameter: Mapping[str, str]
    body: Callable[[Signature, keys.Keys, Mapping[str, keys.Keys]], Body]
    """That of an operator without a kernel, from its own keys and from each field's."""
    is_required: Callable[[keys.Keys], bool] = lambda given: False
    """Whether callers must pass a parameter even if its type is optional."""
    own_keys: Mapping[str, Literal["name", "names", "flag"]] = field(default_factory=dict)
    """What each key holds that opgen's own dialect lacks."""


OWN = Dialect(keys.OWN_NAMES, keys.OPERATOR, keys.TENSOR, keys.PARAMETER, lambda *_: HandWritten())
