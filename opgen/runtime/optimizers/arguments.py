"""One batch's call: its arguments from the weights and their state, and the state after it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from operator import is_
from typing import Generic

from .batches import Batch
from .rules import Group, Method, Rule
from .scalars import Buffers, Number, initial
from .state import Host, T, WeightState, completed, scalar_dtypes


class BatchCall(Generic[T]):
    """It is kept from step to step, but holds on to no weight or gradient: those may be freed."""

    def __init__(self, rule: Rule, host: Host[T], batch: Batch, method: Method | None) -> None:
        self._rule, self._host, self._method, self.batch = rule, host, method, batch
        settings = batch.settings_of_all
        self._scalars = rule.due(rule.scalars, settings)
        self._shared = rule.due(rule.shared, settings)
        self._stale = [it for it in rule.states if it.from_weight and it not in batch.due]
        self._buffers = Buffers()
        self._states: list[WeightState] = []
        self._started: list[WeightState] = []
        self._counts: list[int] = []
        # Hand-written code may rely on the bounds.
        unbounded = ("lr",) if rule.op.has_kernel else ()
        self.call = rule.new_call((*batch.due, *self._scalars, *self._shared), unbounded, method)

    def prepare(
        self,
        batch: Batch,
        groups: Sequence[Group],
        weights: list[T],
        grads: list[T | None],
        states: list[WeightState],
    ) -> None:
        """Check the call, and change nothing. The lists have an item for every weight."""
        rule, host, plan = self._rule, self._host, self.call.plan
        weights, states = batch.pick(weights), batch.pick(states)
        self.batch, self._states, self._started = batch, states, []
        tensors: list[object] = [None] * len(rule.op.tensors)
        tensors[rule.weights] = local = host.local(weights)
        tensors[rule.grads] = host.local(batch.pick(grads))

        if not self._gather(states, tensors):
            own = zip(batch.settings, weights, batch.positions, states, strict=True)
            states = self._started = [completed(rule, host, *it) for it in own]
            self._gather(states, tensors)
        if self._scalars or self._shared:
            beside = local[0] if local else None
            dtypes = scalar_dtypes(rule, host, weights[:1], states[:1])
            for it in self._scalars:
                numbers = [state[it.key] for state in states]
                tensors[it.tensor] = self._buffers.fill(it, numbers, dtypes[it.tensor], beside)
            for it in self._shared:
                group = groups[batch.group if it.per_group else 0]
                number = group[it.key] if it.key in group else initial(rule, it, group)
                tensors[it.tensor] = self._buffers.fill(it, number, dtypes[it.tensor], beside)

        values = list(batch.values)
        if rule.count:
            values[rule.count.param] = self._counts
        if method := self._method:
            tensors, values = (
                [tensors[i] for i in method.tensors],
                [values[i] for i in method.params],
            )
        try:
            plan.set_tensors(tensors)
            plan.set_params(self.call.op.for_c(values))
            plan.check()
        except (TypeError, ValueError) as error:
            raise rule.reworded(error, batch.positions) from None

    def _gather(self, states: list[WeightState], tensors: list[object]) -> bool:
        """Put the state among `tensors`, and note the counts. False if any of it is missing."""
        count, ahead = self._rule.count, 0 if self._method else 1
        try:
            for due in self.batch.due:
                column = [state[due.key] for state in states]
                if any(map(is_, column, repeat(None))):
                    return False
                tensors[due.tensor] = self._host.local(column)
            if count:
                self._counts = [int(state[count.key]) + ahead for state in states]
        except KeyError:
            return False
        return not self._scalars or all(it.key in s for it in self._scalars for s in states)

    def advance(self) -> None:
        """The call has run, so its weights' state changes."""
        states = self._states
        if self._started:
            for state, started in zip(states, self._started, strict=True):
                state.update(started)
        for copy in self._stale:  # The weights have gone on without it.
            for state in states:
                state.pop(copy.key, None)
        if count := self._rule.count:
            _set(states, count.key, self._counts)
        for it in self._scalars:
            _set(states, it.key, self._buffers.read(it))

    def shared_state(self, per_group: bool) -> dict[str, Number]:
        """The group's own state, or else the optimizer's, as the call has left it."""
        own = [it for it in self._shared if it.per_group == per_group]
        return {it.key: self._buffers.read(it)[0] for it in own}

    def release(self) -> None:
        self.call.plan.release()
        self._states = self._started = []


def _set(states: list[WeightState], key: str, values: Sequence[Number]) -> None:
    for state, value in zip(states, values, strict=True):
        state[key] = value
