"""A step: weights sorted into as few calls as their options allow, all checked, then all run."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from operator import is_, itemgetter
from typing import Any, NamedTuple

from ..calls import Call
from ..native import extension
from .rules import SCHEDULED, Group, Rule, State
from .state import Host, completed

_IMMUTABLE = {float, int, bool, str, type(None)}


class _Options(NamedTuple):
    """What follows from a group's options."""

    settings: dict[str, Any]
    due: tuple[State, ...]
    shared: Hashable
    """What all the entries of one call have in common."""
    stored: Sequence[object] | None
    """The group's own objects, unless one of them could change in place."""


@dataclass(slots=True)
class _Batch:
    """The weights of one call."""

    due: tuple[State, ...]
    positions: list[int]
    settings: list[dict[str, Any]]
    """For each weight, those of its group."""
    started: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By position, states that replace the present ones if the step is taken."""
    counts: Sequence[int] = ()


class Stepper:
    """Keeps a step's calls for the next, but none of their tensors: those may be freed.

    Its caller must have the optimizer's turn.
    """

    def __init__(self, rule: Rule, host: Host) -> None:
        self._rule, self._host = rule, host
        self._options: dict[int, _Options] = {}
        self._calls: dict[Hashable, Call] = {}
        self._disjoint: list[tuple[Call, int]] = []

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
        old, self._calls, calls = self._calls, {}, {}
        try:
            for key, batch in batches.items():
                call = calls[key] = old.get(key) or self._new_call(batch)
                self._prepare(call, batch, weights, grads, states)
            if len(calls) > 1:
                self._require_disjoint(batches.values(), calls.values())
            for key, batch in batches.items():
                self._require_whole(batch, calls[key], weights, partitioned_by, len(batches))
            for key, batch in batches.items():
                calls[key].run()
                self._advance(batch, states)
        finally:
            for call in calls.values():
                call.plan.release()
            self._calls = calls

    def _new_call(self, batch: _Batch) -> Call:
        # Hand-written code may rely on the bounds.
        return self._rule.new_call(batch.due, ("lr",) if self._rule.op.has_kernel else ())

    def _options_of(self, index: int, group: Group) -> _Options:
        rule, known = self._rule, self._options.get(index)
        stored = list(map(group.get, rule.keys, repeat(rule)))  # No option's value is the rule.
        if known and known.stored and all(map(is_, stored, known.stored)):
            return known
        settings = rule.settings(group)
        due = rule.states_due(settings)
        # Of a per-entry option, a call's entries share only whether it is None.
        shared = (
            *(state.key for state in due),
            *(settings[o.key] is None if o.per_entry else settings[o.key] for o in rule.options),
        )
        try:
            hash(shared)
        except TypeError:  # No valid option is unhashable.
            rule.check(group, SCHEDULED)
            raise
        is_fixed = all(_is_immutable(group[option.key]) for option in rule.options)
        known = self._options[index] = _Options(settings, due, shared, stored if is_fixed else None)
        return known

    def _batches(
        self, groups: Sequence[Group], grads: Sequence[Any], devices: Sequence[Hashable]
    ) -> dict[Hashable, _Batch]:
        start = 0
        batches: dict[Hashable, _Batch] = {}
        kinds: dict[Hashable, int] = {}  # Numbered, so that a new value keeps its group's call.
        for index, group in enumerate(groups):
            settings, due, shared, _ = self._options_of(index, group)
            kind = kinds.setdefault(shared, len(kinds))
            end = start + len(group["params"])
            active = [position for position in range(start, end) if grads[position] is not None]
            for device, positions in _by_device(active, devices).items():
                if batch := batches.get(key := (kind, due, device)):
                    batch.positions += positions
                    batch.settings += [settings] * len(positions)
                else:
                    batches[key] = _Batch(due, positions, [settings] * len(positions))
            start = end
        return batches

    def _prepare(
        self,
        call: Call,
        batch: _Batch,
        weights: Sequence[Any],
        grads: Sequence[Any],
        states: Sequence[dict[str, Any]],
    ) -> None:
        rule, host = self._rule, self._host
        weights, grads = _picked(weights, batch.positions), _picked(grads, batch.positions)
        own = _picked(states, batch.positions)

        keys = [state.key for state in batch.due] + ([rule.count.key] if rule.count else [])
        columns = _columns(own, keys)
        if any(map(is_, chain.from_iterable(columns), repeat(None))):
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
            call.plan.set_tensors(tensors)
            call.plan.set_params(call.op.for_c(values))
            call.plan.check()
        except (TypeError, ValueError) as error:
            raise rule.reworded(error, batch.positions) from None

    def _require_disjoint(self, batches: Iterable[_Batch], calls: Iterable[Call]) -> None:
        """Refuse overlap between calls, as each call does within itself."""
        versions = [(call, call.plan.version) for call in calls]
        if versions != self._disjoint:
            positions = [array("q", batch.positions).tobytes() for batch in batches]
            try:
                extension().check_overlap([call.plan for call, _ in versions], positions)
            except ValueError as error:
                raise self._rule.reworded(error, ()) from None
        self._disjoint = versions

    def _require_whole(
        self,
        batch: _Batch,
        call: Call,
        weights: Sequence[Any],
        partitioned_by: str | None,
        calls: int,
    ) -> None:
        """Refuse a norm, a size or a total that would be taken over a part only."""
        name = self._rule.name
        if self._rule.sees_sizes or call.plan.takes_reduction:
            for position in batch.positions:
                if self._host.is_sharded(weights[position]):
                    raise NotImplementedError(
                        f"{name}: weight {position} is sharded, but with these options the step "
                        "needs all of its elements, as for a norm"
                    )
        if call.plan.takes_total and (partitioned_by or calls > 1):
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
    return [list(map(dict.get, states, repeat(key))) for key in keys]


def _is_immutable(value: object) -> bool:
    return all(map(_is_immutable, value)) if type(value) is tuple else type(value) in _IMMUTABLE
