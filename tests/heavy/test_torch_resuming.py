"""Runs that torch's classes can resume, and so must these."""

import copy
import pickle
from collections import UserList

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)

from tests.optimizers.support import assert_waits_for_a_step

from .support import (
    assert_close,
    assert_equal,
    fit,
    give_gradients,
    network,
    ours,
    parameters,
    torchs,
    torchs_classes,
    train,
    weights_of,
)
from .test_torch_state import through_a_file, trained

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")


def after_one_cycle(name, make, **options):
    optimizer = make(name, parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, max_lr=0.01, total_steps=10, anneal_strategy="linear", **options
    )
    train(optimizer, range(10), after=schedule.step)
    resumed = make(name, weights_of(optimizer))
    resumed.load_state_dict(through_a_file(optimizer.state_dict()))
    return resumed


@torchs_classes
def test_a_rate_that_a_schedule_took_below_zero_loads_and_steps_as_in_torch(name):
    mine, theirs = (after_one_cycle(name, make) for make in (ours, torchs))
    assert mine.param_groups[0]["lr"] == theirs.param_groups[0]["lr"] < 0
    assert_close(train(mine, [10]), train(theirs, [10]))


def test_a_momentum_that_a_schedule_took_past_one_loads():
    (group,) = after_one_cycle("AdamW", ours, max_momentum=0.99).param_groups
    assert group["betas"][0] == pytest.approx(1.01)


class Float(float):
    pass


@pytest.mark.parametrize("where", ["constructor", "group", "later"])
@pytest.mark.parametrize("betas", [UserList([0.5, Float(0.75)]), np.array([0.5, 0.75])])
def test_options_of_other_libraries_types_are_saved_as_plain_values(where, betas):
    options = {"betas": betas, "lr": np.float32(0.25), "state_dtype": np.float64}
    group = {"params": parameters()} | (options if where == "group" else {})
    optimizer = ours("AdamW", [group], **(options if where == "constructor" else {}))
    optimizer.param_groups[0].update(options if where == "later" else {})
    (saved,) = through_a_file(optimizer.state_dict())["param_groups"]
    assert [saved[key] for key in options] == [(0.5, 0.75), 0.25, "float64"]


def test_a_tensor_as_an_option_stays_that_tensor():
    optimizer = ours("AdamW", parameters(), lr=(lr := torch.tensor(0.5)))
    assert optimizer.param_groups[0]["lr"] is lr is optimizer.state_dict()["param_groups"][0]["lr"]


@pytest.mark.parametrize(("name", "key"), [("AdamW", "exp_avg"), ("SGD", "momentum_buffer")])
@pytest.mark.parametrize(
    ("saved", "weight", "expected"),
    [
        (torch.bfloat16, torch.float32, torch.float32),
        (torch.bfloat16, torch.float16, torch.float32),
        (torch.float64, torch.float32, torch.float32),
        (torch.float32, torch.float64, torch.float64),
    ],
)
def test_state_that_does_not_suit_its_weight_is_converted(name, key, saved, weight, expected):
    state_dict = trained(name, torchs, saved).state_dict()
    optimizer = ours(name, weights := parameters(weight))
    optimizer.load_state_dict(state_dict)
    assert_equal(optimizer.state[weights[3]][key], state_dict["state"][3][key].to(expected))


def test_weights_loaded_after_the_state_was_started_are_kept():
    model = torch.nn.Linear(3, 1, bias=False).bfloat16()
    optimizer = ours("AdamW", model.parameters(), lr=1e-4, master_weights=True)
    get_optimizer_state_dict(model, optimizer)
    model.load_state_dict({"weight": torch.full((1, 3), 4.0)})
    assert train(optimizer, [0])[0].tolist() == [[4.0] * 3]


class Stateful:
    def __init__(self, name, make):
        self.model = network()
        self.optimizer = make(name, self.model.parameters())

    def state_dict(self):
        return get_optimizer_state_dict(self.model, self.optimizer)

    def load_state_dict(self, state_dict):
        set_optimizer_state_dict(self.model, self.optimizer, state_dict)

    def fit(self, steps):
        return fit(self.model, self.optimizer, steps)


@torchs_classes
@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize("saver", ["ours", "torch's", "ours, with only its own keys"])
def test_a_distributed_checkpoint_goes_between_the_classes(name, saver, as_object, tmp_path):
    makers = {"ours": (ours, torchs), "torch's": (torchs, ours)}.get(saver, (ours, ours))
    first, second = (Stateful(name, make) for make in makers)
    first.fit(range(3))
    saved = first if as_object else first.state_dict()
    if makers == (ours, ours):
        saved = through_a_file(first.state_dict())
        saved["param_groups"][0].pop("decoupled_weight_decay", None)
    dcp.save({"optimizer": saved}, checkpoint_id=tmp_path)

    second.fit([7])
    target = {"optimizer": second if as_object else second.state_dict()}
    planner = dcp.DefaultLoadPlanner(allow_partial_load=saver == "torch's")
    dcp.load(target, checkpoint_id=tmp_path, planner=planner)
    if not as_object:
        second.load_state_dict(target["optimizer"])
    second.model.load_state_dict(first.model.state_dict())
    assert_close(second.fit(range(3, 6)), Stateful(name, torchs).fit(range(6)))


SAVES = {
    "before a step": lambda it, path: dcp.save(it.state_dict(), checkpoint_id=path),
    "a copy": lambda it, path: dcp.save(copy.deepcopy(it.state_dict()), checkpoint_id=path),
    "async": lambda it, path: dcp.async_save(it.state_dict(), checkpoint_id=path).result(),
}


@pytest.mark.parametrize("save", SAVES.values(), ids=list(SAVES))
def test_torchs_adamw_finds_every_key_however_the_state_dict_is_saved(save, tmp_path):
    save(Stateful("AdamW", ours), tmp_path)
    target = Stateful("AdamW", torchs).state_dict()
    target["param_groups"][0]["decoupled_weight_decay"] = None
    dcp.load(target, checkpoint_id=tmp_path)
    assert target["param_groups"][0]["decoupled_weight_decay"] is True


def test_a_distributed_state_dict_has_only_the_groups_keys():
    it = Stateful("AdamW", ours)
    it.fit([0])
    keys = it.optimizer.param_groups[0].keys()
    for state_dict in (it.state_dict(), through_a_file(it.state_dict())):
        assert dict(state_dict["param_groups"][0].items()).keys() == keys


@pytest.mark.parametrize("extra", [{}, {"decoupled_weight_decay": True}])
def test_a_full_state_dict_is_set_with_its_own_keys(extra):
    it = Stateful("AdamW", ours)
    saved = through_a_file(it.state_dict())
    saved["param_groups"][0] |= extra
    options = StateDictOptions(full_state_dict=True)
    set_optimizer_state_dict(it.model, it.optimizer, saved, options=options)
    assert it.optimizer.param_groups[0].keys() == saved["param_groups"][0].keys()


def test_an_ordinary_state_dict_has_only_the_groups_keys():
    optimizer = trained()
    assert optimizer.state_dict()["param_groups"][0].keys() == optimizer.param_groups[0].keys()


ACTIONS = {
    "step": lambda it, saved: it.step(),
    "zero_grad": lambda it, saved: it.zero_grad(set_to_none=False),
    "state_dict": lambda it, saved: it.state_dict(),
    "load_state_dict": lambda it, saved: it.load_state_dict(saved),
    "add_param_group": lambda it, saved: it.add_param_group({"params": parameters()}),
    "pickle": lambda it, saved: pickle.dumps(it),
    "deepcopy": lambda it, saved: copy.deepcopy(it),
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=list(ACTIONS))
def test_whatever_touches_the_state_waits_for_a_step(action):
    optimizer = trained()
    saved = optimizer.state_dict()
    assert_waits_for_a_step(optimizer.step, lambda: action(optimizer, saved))


def test_hooks_and_closures_may_call_the_optimizer():
    optimizer, counts = trained(), []
    give_gradients(weights_of(optimizer), 0)

    def look(*_):
        counts.append(int(optimizer.state_dict()["state"][0]["step"]))

    optimizer.register_step_post_hook(look)
    optimizer.register_load_state_dict_post_hook(look)
    optimizer.step(look)
    optimizer.load_state_dict(optimizer.state_dict())
    assert counts == [3, 4, 4]
