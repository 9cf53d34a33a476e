"""A step: a call for each batch of weights. All of them are checked before any is run."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import is_, is_not
from typing import Generic

from ..calls import Call
from ..native import extension
from .batches import Batch, Batcher
from .rules import Group, Rule
from .state import Host, T, WeightState, completed


@dataclass(slots=True)
class _Prepared:
    """A call that is ready to run, and what is to change if it does."""

    call: Call
    batch: Batch
    states: list[WeightState]
    """The batch's own."""
    started: dict[int, WeightState]
    """By entry, what a state is to gain."""
    counts: Sequence[int]


class Stepper(Generic[T]):
    """Keeps a step's calls for the next, but none of their tensors: those may be freed.

    Its caller must have the optimizer's turn.
    """

    def __init__(self, rule: Rule, host: Host[T]) -> None:
        self._rule, self._host, self._batcher = rule, host, Batcher(rule)
        self._copies = [state for state in rule.states if state.from_weight]
        self._calls: dict[Hashable, Call] = {}
        self._disjoint: list[tuple[Call, int]] = []

    def step(
        self,
        groups: Sequence[Group],
        weights: list[T],
        grads: list[T | None],
        states: list[WeightState],
        devices: Sequence[Hashable],
        partitioned_by: str | None = None,
    ) -> None:
        """The sequences after `groups` have an item for each of their weights, in order.

        `partitioned_by` names what keeps some of the model's weights in other optimizers.
        """
        batches = self._batcher.batches(groups, list(map(is_not, grads, repeat(None))), devices)
        # Taken out meanwhile, so that a forked child cannot find a call half prepared.
        old, self._calls, calls = self._calls, {}, {}
        try:
            prepared = []
            for key, batch in batches.items():
                call = calls[key] = old.get(key) or self._new_call(batch)
                prepared.append(self._prepare(call, batch, weights, grads, states))
            if len(prepared) > 1:
                self._require_disjoint(prepared)
            for it in prepared:
                self._require_whole(it, weights, partitioned_by, len(prepared))
            for it in prepared:
                it.call.run()
                self._advance(it)
        finally:
            for call in calls.values():
                call.plan.release()
            self._calls = calls

    def _new_call(self, batch: Batch) -> Call:
        # Hand-written code may rely on the bounds.
        return self._rule.new_call(batch.due, ("lr",) if self._rule.op.has_kernel else ())

    def _prepare(
        self,
        call: Call,
        batch: Batch,
        weights: list[T],
        grads: list[T | None],
        states: list[WeightState],
    ) -> _Prepared:
        rule, host = self._rule, self._host
        weights, states = batch.pick(weights), batch.pick(states)
        tensors: list[object] = [None] * len(rule.op.tensors)
        tensors[rule.weights] = host.local(weights)
        tensors[rule.grads] = host.local(batch.pick(grads))

        started: dict[int, WeightState] = {}
        if (counts := self._gather(batch, states, tensors)) is None:
            for entry, position in enumerate(batch.positions):
                group, weight = batch.settings[entry], weights[entry]
                started[entry] = completed(rule, host, group, weight, position, states[entry])
            counts = self._gather(batch, list(started.values()), tensors) or []

        values = list(batch.values)
        if rule.count:
            values[rule.count.param] = counts
        try:
            call.plan.set_tensors(tensors)
            call.plan.set_params(call.op.for_c(values))
            call.plan.check()
        except (TypeError, ValueError) as error:
            raise rule.reworded(error, batch.positions) from None
        return _Prepared(call, batch, states, started, counts)

    def _gather(
        self, batch: Batch, states: list[WeightState], tensors: list[object]
    ) -> list[int] | None:
        """Put the state among `tensors` and return the next counts, or None if any is missing."""
        count = self._rule.count
        try:
            for due in batch.due:
                column = [state[due.key] for state in states]
                if any(map(is_, column, repeat(None))):
                    return None
                tensors[due.tensor] = self._host.local(column)
            return [int(state[count.key]) + 1 for state in states] if count else []
        except KeyError:
            return None

    def _require_disjoint(self, prepared: list[_Prepared]) -> None:
        """Refuse overlap between calls, as each call does within itself."""
        versions = [(it.call, it.call.plan.version) for it in prepared]
        if versions != self._disjoint:
            positions = [array("q", it.batch.positions).tobytes() for it in prepared]
            try:
                extension().check_overlap([it.call.plan for it in prepared], positions)
            except ValueError as error:
                raise self._rule.reworded(error, ()) from None
        self._disjoint = versions

    def _require_whole(
        self, it: _Prepared, weights: list[T], partitioned_by: str | None, calls: int
    ) -> None:
        """Refuse a norm, a size or a total that would be taken over a part only."""
        name = self._rule.name
        if self._rule.sees_sizes or it.call.plan.takes_reduction:
            for position in it.batch.positions:
                if self._host.is_sharded(weights[position]):
                    raise NotImplementedError(
                        f"{name}: weight {position} is sharded, but with these options the step "
                        "needs all of its elements, as for a norm"
                    )
        if (partitioned_by or calls > 1) and it.call.plan.takes_total:
            cause = "they lie on several devices, or in groups that differ in more than "
            cause += ", ".join(o.key for o in self._rule.options if o.per_entry) or "their weights"
            cause = f"{partitioned_by} splits them up" if partitioned_by else cause
            raise (NotImplementedError if partitioned_by else ValueError)(
                f"{name}: with these options the step takes a total over all weights, but {cause}"
            )

    def _advance(self, it: _Prepared) -> None:
        for entry, state in it.started.items():
            it.states[entry].update(state)
        for copy in self._copies:
            if copy not in it.batch.due:  # It is now out of date.
                for state in it.states:
                    state.pop(copy.key, None)
        if count := self._rule.count:
            for state, value in zip(it.states, it.counts, strict=True):
                state[count.key] = value
