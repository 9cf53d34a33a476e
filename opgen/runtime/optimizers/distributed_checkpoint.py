"""Lets torch's classes load what torch.distributed.checkpoint saves of ours.

Its loader demands every key that the loading optimizer's state dict has. So an option that torch's
class has, and that ours only implies, must be saved but never asked for: a checkpoint may lack it.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import ItemsView
from copy import deepcopy

from .callers import is_in_checkpoint

DECOUPLED = "decoupled_weight_decay"
_IMPLIED: dict[str, dict[str, object]] = {"AdamW": {DECOUPLED: True}}
"""By the name of torch's class."""


class _Group(dict[str, object]):
    """A group that may go to either the saver or the loader. Only the saver sees `implied`."""

    implied: dict[str, object] = {}  # noqa: RUF012 - Never changed in place.

    def items(self) -> ItemsView[str, object]:  # type: ignore[override]
        return (self.implied | self).items() if _is_saving() else super().items()

    def __deepcopy__(self, memo: dict[int, object]) -> _Group:
        return _with_implied(deepcopy(dict(self), memo), self.implied)

    def __reduce__(self) -> tuple[object, ...]:
        # torch.load(weights_only=True) calls OrderedDict, but neither this class nor dict.
        return OrderedDict, (), None, None, iter(self.items())


def _with_implied(options: dict[str, object], implied: dict[str, object]) -> _Group:
    group = _Group(options)
    group.implied = implied
    return group


def _is_saving() -> bool:
    return is_in_checkpoint("state_dict_saver")


def exported(name: str, groups: list[dict[str, object]]) -> list[dict[str, object]]:
    """A state dict's groups as the caller needs them. Outside that package, they are unchanged."""
    if not (implied := _IMPLIED.get(name)):
        return groups
    if _is_saving():
        return [implied | group for group in groups]
    if is_in_checkpoint("state_dict", prefix="set_"):
        # It copies a full state dict into ours, and fails on a key that has no place there.
        return [dict.fromkeys(implied) | group for group in groups]
    if is_in_checkpoint("state_dict"):
        return [_with_implied(group, implied) for group in groups]
    return groups


def without_placeholders(name: str, group: dict[str, object]) -> dict[str, object]:
    """The group, less the places that `exported` made and nothing filled."""
    implied = _IMPLIED.get(name, {})
    return {key: value for key, value in group.items() if value is not None or key not in implied}
