"""The base of the optimizers for torch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import ClassVar, ParamSpec, TypeAlias, TypeVar, cast, overload

import torch
from torch import Tensor

from .. import for_torch  # noqa: F401  It refuses an old torch, which may lack the next name.

# isort: split
from torch.optim.optimizer import ParamsT as Params
from torch.optim.optimizer import StateDict

from . import torch_state_dicts
from .callers import partitioner
from .distributed_checkpoint import DECOUPLED
from .rules import SCHEDULED, Group, Rule, Settings
from .stepping import Stepper
from .torch_state_dicts import States
from .torch_tensors import HOST, align, are_plain, devices_of
from .turns import Attributes, lock_of, turn

__all__ = ["Optimizer", "Params", "StateDtype"]

StateDtype: TypeAlias = torch.dtype | str | None
_P = ParamSpec("_P")
_R = TypeVar("_R")

# torch's switches. A group may hold any key, so one that the rule lacks would go unnoticed.
_SWITCHES = ("capturable", "differentiable", "maximize", "amsgrad", "nesterov")
_GRAD = attrgetter("grad")


def _outside_graphs(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """torch.compile cannot trace native calls, so it is to run the function as it is."""
    return cast("Callable[_P, _R]", torch.compiler.disable(function))  # type: ignore[no-untyped-call]


class Optimizer(torch.optim.Optimizer):
    _rule: ClassVar[Rule]
    _partitioned_by: str | None = None

    def __init__(self, params: Params, defaults: Settings) -> None:
        defaults = defaults | self._rule.plain_options(defaults)
        self._check(defaults)
        self._partitioned_by = partitioner()  # Only now: groups may override the defaults.
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, object]:
        with turn(self):
            return Attributes(self, super().__getstate__())

    @cached_property
    def _stepper(self) -> Stepper[Tensor]:
        return Stepper(self._rule, HOST)

    @cached_property
    def _unhonoured(self) -> tuple[str, ...]:
        return tuple(switch for switch in _SWITCHES if switch not in self._rule.keys)

    @_outside_graphs
    def add_param_group(self, param_group: dict[str, object]) -> None:
        if isinstance(param_group, dict):  # Otherwise torch has the error.
            param_group |= self._rule.plain_options(param_group)
            self._check(self.defaults | param_group)
            # Not in `_check`: torch's AdamW, too, loads the state of an Adam that has it off.
            if DECOUPLED not in self._rule.keys and not param_group.get(DECOUPLED, True):
                raise ValueError(f"{self._rule.name}: {DECOUPLED}=False is not supported")
        with turn(self):
            super().add_param_group(param_group)

    @_outside_graphs
    def zero_grad(self, set_to_none: bool = True) -> None:
        with lock_of(self):  # Cut short, it does no harm, so signals need not wait.
            super().zero_grad(set_to_none)

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Update the weights that have a gradient. `closure` is called first, for the result."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._step_in_turn()
        return loss

    @_outside_graphs
    def _step_in_turn(self) -> None:
        with turn(self):
            for group in self.param_groups:
                self._refuse_unhonoured(group)
            if self._partitioned_by:
                self._rehearse(
                    [g for g in self.param_groups if all(w.grad is None for w in g["params"])]
                )
            self._update(self._stepper, self.param_groups, self.state)

    def _update(self, stepper: Stepper[Tensor], groups: Sequence[Group], state: States) -> None:
        weights = [weight for group in groups for weight in group["params"]]
        grads = list(map(_GRAD, weights))
        known, was_recording = len(state), torch.is_grad_enabled()
        states = [{} if g is None else state[w] for w, g in zip(weights, grads, strict=True)]
        try:
            torch._C._set_grad_enabled(False)  # The context manager takes a tenth of a tiny step.
            wrapped = [] if are_plain(weights) else align(weights, grads)
            stepper.step(groups, weights, grads, states, devices_of(weights), self._partitioned_by)
            if wrapped:
                torch.autograd.graph.increment_version(wrapped)
        except BaseException:
            # Looking the states up made entries, and torch takes any entry for a step taken.
            for weight in [w for w in list(state)[known:] if not state[w]]:
                del state[weight]
            raise
        finally:
            torch._C._set_grad_enabled(was_recording)

    def _rehearse(self, groups: Sequence[Group]) -> None:
        """Step empty stand-ins for the groups' weights, to be refused as other processes are.

        A process with nothing to update would otherwise go on, and wait for them forever.
        """
        rule = self._rule
        shared = [option.key for option in rule.options if not option.per_entry]
        stand_ins = []
        for group in {repr([g.get(key) for key in shared]): g for g in groups}.values():
            dtype = getattr(torch, rule.op.combinations[0][rule.weights] or "float32")
            weight = torch.empty(0, dtype=dtype, device="cpu")
            weight.grad = torch.empty_like(weight)
            stand_ins.append({**group, "params": [weight], "state_dtype": None})
        if stand_ins and rule.op.has_kernel:
            self._update(Stepper(rule, HOST), stand_ins, defaultdict(dict))

    @_outside_graphs
    def state_dict(self) -> StateDict:
        def export(_: object, state_dict: StateDict) -> None:
            torch_state_dicts.export(self._rule, self.param_groups, state_dict)

        with turn(self), self.register_state_dict_post_hook(export, prepend=True):
            return super().state_dict()

    @_outside_graphs
    def load_state_dict(self, state_dict: StateDict) -> None:
        """As in torch, but state is copied, keeps a suitable dtype, and if bad changes nothing."""
        # torch would cast the state to the weights' dtype, so it is taken out of torch's way
        # after the user's own pre-hooks, and put back before the user's own post-hooks.
        states: States = {}

        def take_out(_: object, saved: StateDict) -> StateDict:
            check = partial(self._check, unbounded=SCHEDULED)
            taken, rest = torch_state_dicts.take_out(self._rule, self.param_groups, saved, check)
            states.update(taken)
            return rest

        def put_back(_: object) -> None:
            for weight, state in states.items():
                self.state[weight].update(state)

        with (
            turn(self),
            self.register_load_state_dict_pre_hook(take_out),
            self.register_load_state_dict_post_hook(put_back, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _check(self, group: Group, unbounded: tuple[str, ...] = ()) -> None:
        self._refuse_unhonoured(group)
        self._rule.check(group, unbounded)
        if self._partitioned_by:
            # A step would refuse what a finished schedule has left.
            keys = self._rule.keys
            self._rehearse([{**group, **{k: self.defaults[k] for k in unbounded if k in keys}}])

    def _refuse_unhonoured(self, group: Group) -> None:
        for option in self._unhonoured:
            if group.get(option):
                raise ValueError(f"{self._rule.name}: {option}=True is not supported")
