"""The base of the optimizers for torch."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, TypeAlias, TypeVar, cast, overload

import torch

from .. import for_torch  # noqa: F401  It refuses an old torch, which may lack the next name.

# isort: split
from torch.optim.optimizer import ParamsT as Params

from .callers import partitioner
from .distributed_checkpoint import DECOUPLED, exported, without_placeholders
from .rules import SCHEDULED, Group, Rule
from .state import Host, completed, restored
from .stepping import Stepper
from .turns import Attributes, lock_of, turn

__all__ = ["Optimizer", "Params", "StateDtype"]

StateDtype: TypeAlias = torch.dtype | str | None
_States: TypeAlias = defaultdict[Any, dict[str, Any]]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# torch's switches. A group may hold any key, so one that the rule lacks would go unnoticed.
_SWITCHES = ("capturable", "differentiable", "maximize", "amsgrad", "nesterov")
_PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter}


def _outside_graphs(function: _Function) -> _Function:
    """torch.compile cannot trace native calls, so it is to run the function as it is."""
    return cast(_Function, cast(Any, torch.compiler).disable(function))


def _is_distributed(tensor: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # Slow to import, so only looked for.
    return module is not None and isinstance(tensor, module.DTensor)


class _Torch(Host):
    def dtype(self, tensor: Any) -> str:
        return str(tensor.dtype).removeprefix("torch.")

    def make(self, weight: Any, dtype: str, value: Any) -> Any:
        tensor = torch.empty_like(weight, dtype=getattr(torch, dtype))
        return tensor.copy_(value.detach()) if torch.is_tensor(value) else tensor.fill_(value)

    def local(self, tensors: list[Any]) -> list[Any]:
        if set(map(type, tensors)) <= _PLAIN_TYPES:
            return tensors
        return [tensor.to_local() if _is_distributed(tensor) else tensor for tensor in tensors]

    def is_sharded(self, weight: Any) -> bool:
        if type(weight) in _PLAIN_TYPES or not _is_distributed(weight):
            return hasattr(weight, "_fsdp_flattened")  # FullyShardedDataParallel's mark.
        axes = zip(weight.placements, weight.device_mesh.shape, strict=True)
        return any(size > 1 and not placement.is_replicate() for placement, size in axes)


_HOST = _Torch()


class Optimizer(torch.optim.Optimizer):
    _rule: ClassVar[Rule]
    _partitioned_by: str | None = None

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        defaults = defaults | self._rule.plain_options(defaults)
        self._check(defaults)
        self._partitioned_by = partitioner()  # Only now: groups may override the defaults.
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        with turn(self):
            return Attributes(self, super().__getstate__())

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._rule, _HOST)

    @cached_property
    def _unhonoured(self) -> tuple[str, ...]:
        return tuple(switch for switch in _SWITCHES if switch not in self._rule.keys)

    @_outside_graphs
    def add_param_group(self, param_group: dict[str, Any]) -> None:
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

    def _update(self, stepper: Stepper, groups: Sequence[Group], state: _States) -> None:
        weights = [weight for group in groups for weight in group["params"]]
        grads = [weight.grad for weight in weights]
        known = len(state)
        states: list[dict[str, Any]] = [
            {} if g is None else state[w] for w, g in zip(weights, grads, strict=True)
        ]
        devices = [weight.device for weight in weights]
        try:
            with torch.set_grad_enabled(False):
                wrapped = [] if set(map(type, weights)) <= _PLAIN_TYPES else _align(weights, grads)
                stepper.step(groups, grads, states, devices, self._partitioned_by)
                if wrapped:
                    torch.autograd.graph.increment_version(wrapped)
        except BaseException:
            # Looking the states up made entries, and torch takes any entry for a step taken.
            for weight in [w for w in list(state)[known:] if not state[w]]:
                del state[weight]
            raise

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
            self._update(Stepper(rule, _HOST), stand_ins, defaultdict(dict))

    @_outside_graphs
    def state_dict(self) -> dict[str, Any]:
        with turn(self), self.register_state_dict_post_hook(Optimizer._export, prepend=True):
            return super().state_dict()

    @_outside_graphs
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As in torch, but state is copied, keeps a suitable dtype, and if bad changes nothing."""
        # torch would cast the state to the weights' dtype, so it is taken out of torch's way
        # after the user's own pre-hooks, and put back before the user's own post-hooks.
        states: dict[Any, dict[str, Any]] = {}
        with (
            turn(self),
            self.register_load_state_dict_pre_hook(partial(Optimizer._take_out, states=states)),
            self.register_load_state_dict_post_hook(partial(_put_back, states), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _export(self: Any, state_dict: dict[str, Any]) -> None:
        """Complete the state, and give counts and options the types that torch's classes have."""
        rule, saved = self._rule, state_dict["state"]
        for options in state_dict["param_groups"]:
            options |= rule.plain_options(options, is_kept=torch.is_tensor)
            if not isinstance(options.get("state_dtype"), torch.dtype | None):
                options["state_dtype"] = rule.settings(options)["state_dtype"]
        state_dict["param_groups"] = exported(rule.name, state_dict["param_groups"])
        for position, (group, weight, key) in enumerate(_pairs(self.param_groups, state_dict)):
            if saved.get(key):
                saved[key] = state = completed(rule, _HOST, group, weight, position, saved[key])
                if rule.count:
                    count = int(state[rule.count.key])
                    dtype = torch.float32 if count < 2**24 else torch.float64
                    state[rule.count.key] = torch.tensor(count, dtype=dtype, device="cpu")

    def _take_out(
        self: Any, state_dict: dict[str, Any], states: dict[Any, dict[str, Any]]
    ) -> dict[str, Any]:
        rule = self._rule
        for part in ("state", "param_groups"):
            if part not in state_dict:
                raise ValueError(f"{rule.name}: the state dict has no '{part}'")
        sizes = [
            [len(g["params"]) for g in it] for it in (state_dict["param_groups"], self.param_groups)
        ]
        if sizes[0] != sizes[1]:
            message = "the saved groups have {} weights, but these have {}".format(*sizes)
            raise ValueError(f"{rule.name}: {message}")

        # Options that the saving optimizer did not have keep their values.
        loaded = [without_placeholders(rule.name, group) for group in state_dict["param_groups"]]
        pairs = list(zip(self.param_groups, loaded, strict=True))
        groups = [{key: ours[key] for key in rule.keys} | theirs for ours, theirs in pairs]
        for options in groups:
            options |= rule.plain_options(options)
            self._check(options, SCHEDULED)
        # Nor did it have the state that they ask for, which the next step starts.
        off = {state.when: False for state in rule.states if state.when}
        merged = [
            group | off | theirs | {"params": ours["params"]}
            for group, (ours, theirs) in zip(groups, pairs, strict=True)
        ]

        rest = dict(state_dict["state"])
        for position, (group, weight, key) in enumerate(_pairs(merged, state_dict)):
            if saved := {k: value for k, value in rest.get(key, {}).items() if value is not None}:
                states[weight] = restored(
                    rule, _HOST, group, weight, position, saved, converts=True
                )
                rest[key] = {k: value for k, value in saved.items() if k not in states[weight]}
        return state_dict | {"state": rest, "param_groups": groups}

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


def _pairs(groups: list[Any], state_dict: dict[str, Any]) -> list[tuple[Group, Any, Any]]:
    """Each weight's group, the weight, and its key in the state dict."""
    return [
        (group, weight, key)
        for group, saved in zip(groups, state_dict["param_groups"], strict=True)
        for weight, key in zip(group["params"], saved["params"], strict=True)
    ]


def _put_back(states: dict[Any, dict[str, Any]], optimizer: torch.optim.Optimizer) -> None:
    for weight, state in states.items():
        optimizer.state[weight].update(state)


def _align(weights: list[Any], grads: list[Any]) -> list[Any]:
    """Distribute each DTensor's gradient as its weight is, and return those weights."""
    positions = [p for p, w in enumerate(weights) if _is_distributed(w) and grads[p] is not None]
    for position in positions:
        if grads[position].placements != (placements := weights[position].placements):
            grads[position] = grads[position].redistribute(placements=placements)
    return [weights[position] for position in positions]
