"""One batch's call: its arguments from the weights and their state, and the state after it."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import chain, repeat
from operator import is_
from typing import Generic

from ..rounding import EVERY_FIELD
from .batches import Batch
from .block_state import ORDER, order_of
from .hosts import Host, T
from .low_precision import COUNT, Rounding
from .rules import Group, Method
from .scalars import Buffers, Number, checked, initial
from .state import WeightState, completed, scalar_dtypes


class BatchCall(Generic[T]):
    """It is kept from step to step, but holds on to no weight or gradient: those may be freed."""

    def __init__(self, host: Host[T], batch: Batch, method: Method | None) -> None:
        rule = batch.rule
        self._rule, self._host, self._method, self.batch = rule, host, method, batch
        settings = batch.settings_of_all
        self._scalars = rule.due(rule.scalars, settings)
        self._shared = rule.due(rule.shared, settings)
        self._stale = [it for it in rule.states if it.from_weight and it not in batch.due]
        self._buffers = Buffers()
        self._states: list[WeightState] = []
        self._started: list[WeightState] = []
        self._counts: list[int] = []
        self._count_key: str | None = None
        self._advanced: Batch | None = None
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
        grad_factor: float | None = None,
    ) -> None:
        """Check the call, and change nothing. The lists have an item for every weight."""
        rule, host, plan = self._rule, self._host, self.call.plan
        weights, states = batch.pick(weights), batch.pick(states)
        self.batch, self._states, self._started = batch, states, []
        tensors: list[object] = [None] * len(rule.op.tensors)
        tensors[rule.weights] = local = host.local(weights)
        tensors[rule.grads] = host.local(batch.pick(grads))

        self._count_key = rule.count.key if rule.count else COUNT if batch.rounding else None
        if not (self._gather(states, tensors) and self._is_coded_as_due(weights, states)):
            own = zip(batch.settings, weights, batch.positions, states, strict=True)
            states = self._started = [completed(rule, host, *it) for it in own]
            self._gather(states, tensors)
        if self._scalars or self._shared:
            beside = local[0] if local else None
            dtypes = scalar_dtypes(rule, host, weights[:1], states[:1])
            for it in self._scalars:
                pairs = zip(states, batch.positions, strict=True)
                numbers = [checked(rule, it, state[it.key], position) for state, position in pairs]
                tensors[it.tensor] = self._buffers.fill(it, numbers, dtypes[it.tensor], beside)
            for it in self._shared:
                group = groups[batch.group if it.per_group else 0]
                number = group[it.key] if it.key in group else initial(rule, it, group)
                number = checked(rule, it, number)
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
            if batch.rounding:
                self._set_rounding(batch.rounding)
            if grad_factor is not None:
                plan.set_factor(1 << rule.grads, grad_factor)
            plan.check()
        except (TypeError, ValueError) as error:
            raise rule.reworded(error, batch.positions) from None

    def _gather(self, states: list[WeightState], tensors: list[object]) -> bool:
        """Put the state among `tensors`, and note the counts. False if any of it is missing."""
        key, ahead = self._count_key, 0 if self._method else 1
        try:
            for due in self.batch.due:
                column = [state[due.key] for state in states]
                if any(map(is_, column, repeat(None))):
                    return False
                tensors[due.tensor] = self._host.local(column)
            if self._rule.count:
                self._counts = [int(state[self._rule.count.key]) + ahead for state in states]
            elif key:
                self._counts = [state.get(key, 0) + ahead for state in states]
        except KeyError:
            return False
        return not self._scalars or all(it.key in s for it in self._scalars for s in states)

    def _is_coded_as_due(self, weights: list[T], states: list[WeightState]) -> bool:
        """Whether the state is in blocks just if its group says so, and in the weights' order."""
        batch = self.batch
        if batch.rounding and batch.rounding.in_blocks:
            pairs = zip(weights, states, strict=True)
            return all(state.get(ORDER) == order_of(self._host, w) for w, state in pairs)
        is_known = batch is self._advanced or not self._rule.has_blocks
        return is_known or not any(ORDER in state for state in states)

    def _set_rounding(self, rounding: Rounding) -> None:
        rule, method = self._rule, self._method
        fields = EVERY_FIELD * rounding.is_stochastic
        if rule.op_with_masters and (copies := [it for it in self.batch.due if it.from_weight]):
            # A master copy loses nothing, but starts again unless its weight is the nearest to it.
            exact = {rule.weights, *(it.tensor for it in copies)}
            own = method.tensors if method else range(len(rule.op.tensors))
            fields &= ~sum(1 << field for field, tensor in enumerate(own) if tensor in exact)
        # A method leaves the counts as they are, so it must not take the step's bits again.
        seed = rounding.seed ^ (rule.methods.index(method) + 1 << 56 if method else 0)
        counters = array("Q", chain(*zip(self.batch.positions, self._counts, strict=True)))
        self.call.plan.set_rounding(fields, seed, 0, counters.tobytes())

    def advance(self) -> None:
        """The call has run, so its weights' state changes."""
        states = self._states
        if self._started:
            for state, started in zip(states, self._started, strict=True):
                state.update(started)
                if ORDER not in started:
                    state.pop(ORDER, None)
        for copy in self._stale:  # The weights have gone on without it.
            for state in states:
                state.pop(copy.key, None)
        if self._count_key:
            _set(states, self._count_key, self._counts)
        self._advanced = self.batch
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
