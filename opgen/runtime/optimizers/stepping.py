"""A step: weights sorted into as few calls as their options allow, all checked, then all run."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from operator import is_, itemgetter
from typing import Any

from ..calls import Call, Prepared
from ..native import check, ffi, lib
from .rules import SCHEDULED, Group, Rule, State
from .state import Host, completed


@dataclass
class _Batch:
    """The weights of one call."""

    due: tuple[State, ...]
    positions: list[int] = field(default_factory=list)
    settings: list[dict[str, Any]] = field(default_factory=list)
    """For each weight, those of its group."""
    started: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By position, states that replace the present ones if the step is taken."""
    counts: list[int] = field(default_factory=list)


class Stepper:
    """Keeps a step's calls for the next, but none of their tensors: those may be freed.

    Its caller must have the optimizer's turn.
    """

    def __init__(self, rule: Rule, host: Host) -> None:
        self._rule, self._host = rule, host
        self._calls: dict[Hashable, Call] = {}
        self._disjoint_plans: list[Any] = []

    def step(
        self,
        groups: Sequence[Group],
        grads: Sequence[Any],
        states: Sequence[dict[str, Any]],
        devices: Sequence[Hashable],
        partitioned_by: str | None = None,
    ) -> None:
        """The last three sequences have an item for each weight of the groups, in order.

        `partitioned_by` names what keeps some of the model's weights in other optimizers.
        """
        weights = [weight for group in groups for weight in group["params"]]
        batches = self._batches(groups, grads, devices)
        # Taken out meanwhile, so that a forked child cannot find a call half prepared.
        kept, self._calls = {key: self._calls[key] for key in batches if key in self._calls}, {}
        try:
            calls = [
                self._prepare(kept, key, batch, weights, grads, states)
                for key, batch in batches.items()
            ]
            self._require_disjoint(batches.values(), calls)
            for batch, call in zip(batches.values(), calls, strict=True):
                self._require_whole(batch, call, weights, partitioned_by, len(batches))
            for batch, call in zip(batches.values(), calls, strict=True):
                call.run()
                self._advance(batch, states)
        finally:
            for it in kept.values():
                it.release()
            self._calls = kept

    def _batches(
        self, groups: Sequence[Group], grads: Sequence[Any], devices: Sequence[Hashable]
    ) -> dict[Hashable, _Batch]:
        rule, start = self._rule, 0
        batches: dict[Hashable, _Batch] = {}
        kinds: dict[Hashable, int] = {}
        for group in groups:
            settings = rule.settings(group)
            due = rule.states_due(settings)
            # Of a per-entry option, a call's entries share only whether it is None.
            shared = [
                settings[o.key] is None if o.per_entry else settings[o.key] for o in rule.options
            ]
            try:
                kind = kinds.setdefault((due, *shared), len(kinds))
            except TypeError:  # No valid option is unhashable.
                rule.check(group, SCHEDULED)
                raise
            end = start + len(group["params"])
            active = [position for position in range(start, end) if grads[position] is not None]
            for device, positions in _by_device(active, devices).items():
                batch = batches.setdefault((kind, due, device), _Batch(due))
                batch.positions += positions
                batch.settings += [settings] * len(positions)
            start = end
        return batches

    def _prepare(
        self,
        kept: dict[Hashable, Call],
        key: Hashable,
        batch: _Batch,
        weights: Sequence[Any],
        grads: Sequence[Any],
        states: Sequence[dict[str, Any]],
    ) -> Prepared:
        rule, host = self._rule, self._host
        weights, grads, own = (_picked(it, batch.positions) for it in (weights, grads, states))

        keys = [state.key for state in batch.due] + ([rule.count.key] if rule.count else [])
        columns = _columns(own, keys)
        if any(any(map(is_, column, repeat(None))) for column in columns):
            for entry, position in enumerate(batch.positions):
                state = completed(
                    rule, host, batch.settings[entry], weights[entry], position, own[entry]
                )
                own[entry] = batch.started[position] = state
            columns = _columns(own, keys)

        tensors: list[Any] = [None] * len(rule.op.tensors)
        tensors[rule.weights], tensors[rule.grads] = host.local(weights), host.local(grads)
        for due, column in zip(batch.due, columns, strict=False):
            tensors[due.tensor] = host.local(column)

        values: list[Any] = [None] * len(rule.op.params)
        for option in rule.options:
            values[option.param] = value = batch.settings[0][option.key]
            # One value serves a whole group, unless the call would take it for one per entry.
            serves_all = batch.settings[0] is batch.settings[-1] and not isinstance(value, tuple)
            if option.per_entry and value is not None and not serves_all:
                values[option.param] = list(map(itemgetter(option.key), batch.settings))
        if rule.count:
            values[rule.count.param] = batch.counts = [int(count) + 1 for count in columns[-1]]

        try:
            if key in kept:
                kept[key].hold(tensors)
            else:
                private = [it.tensor for it in batch.due]
                kept[key] = Call(rule.op_for(batch.due), tensors, private=private)
            call = kept[key].prepare(values)
            if rule.op.has_kernel:  # Hand-written code may rely on the bounds.
                rule.waive_bounds(call, ("lr",))
            call.check()
        except (TypeError, ValueError) as error:
            raise rule.reworded(error, batch.positions) from None
        return call

    def _require_disjoint(self, batches: Iterable[_Batch], calls: Sequence[Prepared]) -> None:
        """Refuse overlap between calls, as each call does within itself."""
        plans = [call.plan for call in calls]
        # A call keeps its plan for as long as its tensors stay where they are.
        if len(plans) > 1 and plans != self._disjoint_plans:
            positions = [ffi.new("int64_t[]", batch.positions) for batch in batches]
            try:
                check(lib.og_python_check_overlap(plans, positions, len(plans)))
            except ValueError as error:
                raise self._rule.reworded(error, ()) from None
        self._disjoint_plans = plans

    def _require_whole(
        self,
        batch: _Batch,
        call: Prepared,
        weights: Sequence[Any],
        partitioned_by: str | None,
        calls: int,
    ) -> None:
        """Refuse a norm, a size or a total that would be taken over a part only."""
        name = self._rule.name
        if self._rule.sees_sizes or call.takes_reduction:
            for position in batch.positions:
                if self._host.is_sharded(weights[position]):
                    raise NotImplementedError(
                        f"{name}: weight {position} is sharded, but with these options the step "
                        "needs all of its elements, as for a norm"
                    )
        if call.takes_total and (partitioned_by or calls > 1):
            cause = "they lie on several devices, or in groups that differ in more than "
            cause += ", ".join(o.key for o in self._rule.options if o.per_entry) or "their weights"
            cause = f"{partitioned_by} splits them up" if partitioned_by else cause
            raise (NotImplementedError if partitioned_by else ValueError)(
                f"{name}: with these options the step takes a total over all weights, but {cause}"
            )

    def _advance(self, batch: _Batch, states: Sequence[dict[str, Any]]) -> None:
        for position, state in batch.started.items():
            states[position].update(state)
        for unused in self._rule.states:
            if unused.from_weight and unused not in batch.due:  # A copy that is now out of date.
                for position in batch.positions:
                    states[position].pop(unused.key, None)
        if count := self._rule.count:
            for position, value in zip(batch.positions, batch.counts, strict=True):
                states[position][count.key] = value


def _picked(items: Sequence[Any], positions: list[int]) -> list[Any]:
    """The items at the positions, which ascend."""
    return list(items) if len(positions) == len(items) else [items[p] for p in positions]


def _by_device(positions: list[int], devices: Sequence[Hashable]) -> dict[Hashable, list[int]]:
    own = _picked(devices, positions)
    if own and own.count(own[0]) == len(own):
        return {own[0]: positions}
    return {it: [p for p in positions if devices[p] == it] for it in dict.fromkeys(own)}


def _columns(states: list[dict[str, Any]], keys: list[str]) -> list[list[Any]]:
    return [[state.get(key) for state in states] for key in keys]
