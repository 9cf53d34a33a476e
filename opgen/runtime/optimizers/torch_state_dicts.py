"""State dicts as torch's own classes write and read them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.optim.optimizer import StateDict

from . import scalars
from .distributed_checkpoint import exported, without_placeholders
from .low_precision import without_blocks
from .rules import Group, Rule
from .state import WeightState, completed, restored
from .torch_tensors import HOST, is_sharded

States: TypeAlias = dict[Tensor, WeightState]


def export(rule: Rule, groups: Sequence[Group], state_dict: StateDict, decoded: bool) -> None:
    """Complete the state, and give counts and options the types that torch's classes have."""
    saved = state_dict["state"]
    for options in state_dict["param_groups"]:
        options |= without_blocks(options) if decoded else {}
        options |= rule.plain_options(options, is_kept=torch.is_tensor)
        options |= rule.rounding_keys.options(rule.rounding(options))
        if not isinstance(options.get("state_dtype"), torch.dtype | None):
            options["state_dtype"] = rule.dtype_named(options["state_dtype"])
    state_dict["param_groups"] = exported(rule.name, state_dict["param_groups"])
    for position, (group, weight, key) in enumerate(_pairs(groups, state_dict)):
        if saved.get(key):
            # What gathers or redistributes a shard's state needs it in the weight's shape.
            options = without_blocks(group) if decoded or is_sharded(weight) else group
            saved[key] = state = completed(rule, HOST, options, weight, position, saved[key])
            if rule.count:
                count = int(state[rule.count.key])
                dtype = torch.float32 if count < 2**24 else torch.float64
                state[rule.count.key] = torch.tensor(count, dtype=dtype, device="cpu")
            for it in rule.for_shape(weight.shape).scalars:
                if isinstance(number := state.get(it.key), float):
                    state[it.key] = torch.tensor(number, dtype=torch.float64, device="cpu")


def take_out(
    rule: Rule, present: Sequence[Group], state_dict: StateDict, check: Callable[[Group], None]
) -> tuple[States, StateDict]:
    """Checked copies of the rule's state, and the rest of the state dict for torch to load."""
    for part in ("state", "param_groups"):
        if part not in state_dict:
            raise ValueError(f"{rule.name}: the state dict has no '{part}'")
    sizes = [[len(g["params"]) for g in it] for it in (state_dict["param_groups"], present)]
    if sizes[0] != sizes[1]:
        message = "the saved groups have {} weights, but these have {}".format(*sizes)
        raise ValueError(f"{rule.name}: {message}")

    # Options that the saving optimizer did not have keep their values.
    loaded = [without_placeholders(rule.name, group) for group in state_dict["param_groups"]]
    loaded = list(map(rule.rounding_keys.loaded, loaded, present))
    pairs = list(zip(present, loaded, strict=True))
    groups = [{key: ours[key] for key in rule.keys} | theirs for ours, theirs in pairs]
    for options in groups:
        options |= rule.plain_options(options)
        check(options)
        options |= scalars.restored_shared(rule, options)
    # Nor did it have the state that they ask for, which the next step starts.
    off = {
        state.when: False for it in (rule, *rule.other_ranks) for state in it.states if state.when
    }
    merged = [
        group | off | theirs | {"params": ours["params"]}
        for group, (ours, theirs) in zip(groups, pairs, strict=True)
    ]

    states, rest = {}, dict(state_dict["state"])
    for position, (group, weight, key) in enumerate(_pairs(merged, state_dict)):
        if saved := {k: value for k, value in rest.get(key, {}).items() if value is not None}:
            saved |= _unflattened(rule, weight, saved)
            states[weight] = restored(rule, HOST, group, weight, position, saved, converts=True)
            rest[key] = {
                k: value
                for k, value in saved.items()
                if k not in (*states[weight], *rule.added_fields)
            }
    return states, state_dict | {"state": rest, "param_groups": groups}


def _unflattened(rule: Rule, weight: Tensor, saved: WeightState) -> WeightState:
    """Those of the saved tensors that may be flat and are, in the weight's shape."""
    return {
        it.key: tensor.expand(weight.numel()).reshape(weight.shape)
        for it in rule.states
        if it.loads_flat and isinstance(tensor := saved.get(it.key), Tensor)
        if tensor.is_floating_point() and tensor.shape in ((), (weight.numel(),))
    }


def _pairs(groups: Sequence[Group], state_dict: StateDict) -> list[tuple[Group, Tensor, object]]:
    """Each weight's group, the weight, and its key in the state dict."""
    return [
        (group, weight, key)
        for group, saved in zip(groups, state_dict["param_groups"], strict=True)
        for weight, key in zip(group["params"], saved["params"], strict=True)
    ]
