"""AdamWScheduleFree and Prodigy against the packages of their authors."""

import inspect
import random
from copy import deepcopy

import prodigyopt
import pytest
import schedulefree
import torch
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)

import optimops.torch
from tests.library.support import refused
from tests.optimizers.support import ready

from .support import assert_equal, fit, give_gradients, network, noise, ours, parameters, train

THEIRS = {"AdamWScheduleFree": schedulefree.AdamWScheduleFree, "Prodigy": prodigyopt.Prodigy}
CHOICES = {
    "AdamWScheduleFree": {
        "lr": [0.0025, 0.1],
        "betas": [(0.9, 0.999), (0.5, 0.8), (1, 0)],
        "eps": [1e-8, 0.1],
        "weight_decay": [0, 0.2],
        "warmup_steps": [0, 5, 2.5],
        "r": [0, 0.5],
        "weight_lr_power": [2, 0, 1.5],
    },
    "Prodigy": {
        "lr": [1, 0.3],
        "betas": [(0.9, 0.999), (0.5, 0.8), (0, 0.9)],
        "beta3": [None, 0.7],
        "eps": [1e-8, 0.1],
        "weight_decay": [0, 0.2],
        "decouple": [True, False],
        "use_bias_correction": [False, True],
        "safeguard_warmup": [False, True],
        "d0": [1e-4, 1e-2],
        "d_coef": [1, 2],
        "growth_rate": [float("inf"), 1.1],
    },
}
OF_A_GROUP = {
    "AdamWScheduleFree": list(CHOICES["AdamWScheduleFree"]),
    "Prodigy": ["eps", "weight_decay", "safeguard_warmup"],
}
"""The options that the package reads from each group."""

both = pytest.mark.parametrize("name", THEIRS)


def pair(name):
    return getattr(optimops.torch, name), THEIRS[name]


def descend(optimizer, weights, steps, skipped=lambda step, index: False):
    """The gradients point away from a noisy target, as d grows only if they agree over time."""
    for step in steps:
        for index, (weight, values) in enumerate(
            zip(weights, noise(step, [it.shape for it in weights]), strict=True)
        ):
            weight.grad = None if skipped(step, index) else weight.detach() - 3 + values / 4
        optimizer.step()


def assert_same(found, expected, tolerance=1e-9):
    """The weights, the state and every number in the groups."""

    def close(a, b):
        torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance * 1e-3)

    for group, theirs in zip(found.param_groups, expected.param_groups, strict=True):
        close(group["params"], theirs["params"])
        for key in set(found._rule.shared_keys) & set(theirs):
            assert group[key] == pytest.approx(theirs[key], rel=tolerance), key
        for weight, other in zip(group["params"], theirs["params"], strict=True):
            for key in {"z", "s", "exp_avg", "exp_avg_sq"} & set(expected.state[other]):
                close(found.state[weight][key].flatten(), expected.state[other][key].flatten())


@both
def test_the_arguments_have_the_packages_names_order_and_defaults(name):
    found, expected = (list(inspect.signature(it).parameters.values())[1:] for it in pair(name))
    for a, b in zip(found[: len(expected)], expected, strict=True):
        assert (a.name, a.kind) == (b.name, b.kind)
        # Our None stands for its True and its infinity.
        assert a.default == (None if a.name in ("foreach", "growth_rate") else b.default)


@both
@pytest.mark.parametrize("seed", range(16))
def test_random_options_groups_schedules_and_missing_gradients(name, seed):
    draw = random.Random(seed).choice
    options = {key: draw(values) for key, values in CHOICES[name].items()}
    second = {key: draw(CHOICES[name][key]) for key in OF_A_GROUP[name]}
    optimizers = []
    for kind in pair(name):
        weights = parameters()
        optimizer = ready(
            kind([{"params": weights[:4]}, {"params": weights[4:]} | second], **options)
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
        for step in range(20):
            descend(optimizer, weights, [step], lambda step, index: step % 7 == index)
            schedule.step()
        optimizers.append(optimizer)
    assert_same(*optimizers)


@both
def test_float32_with_the_defaults_stays_within_rounding(name):
    results = []
    for kind in pair(name):
        weights = [torch.nn.Parameter(torch.zeros(33, 17))]
        descend(ready(kind(weights)), weights, range(40))
        results.append(weights[0].detach())
    assert results[1].abs().min() > 0.01
    torch.testing.assert_close(*results, rtol=1e-4, atol=0)


@both
def test_a_group_that_is_added_later(name):
    optimizers = []
    for kind in pair(name):
        weights = parameters()
        optimizer = ready(kind(weights[:3], **{key: it[-1] for key, it in CHOICES[name].items()}))
        descend(optimizer, weights, range(4))
        # The packages start a later group out of train mode, and with a count of its own.
        own = {"train_mode": True} if name == "AdamWScheduleFree" else {"k": 4}
        optimizer.add_param_group({"params": weights[3:]} | own)
        descend(optimizer, weights, range(4, 8))
        optimizers.append(optimizer)
    assert_same(*optimizers)


def test_train_and_eval_move_the_weights_once_each():
    runs = [(kind(it := parameters(), 0.1), it) for kind in pair("AdamWScheduleFree")]
    for action in "eval train step step train eval eval train step eval".split():  # noqa: SIM905
        for optimizer, weights in runs:
            give_gradients(weights[1:], 0)
            getattr(optimizer, action)()
        assert_same(runs[0][0], runs[1][0])


def test_a_step_in_eval_mode_is_refused():
    optimizer = optimops.torch.AdamWScheduleFree(weights := parameters())
    message = (
        "AdamWScheduleFree: cannot step, as train_mode is off. Call train() before training and "
        "eval() before evaluating."
    )
    with refused(RuntimeError, message):
        train(optimizer, [0])
    assert_equal(weights, parameters())


def test_eval_is_refused_if_the_weights_hold_nothing_of_the_average():
    train(optimizer := ours("AdamWScheduleFree", parameters(), betas=(0, 0.9)), range(2))
    with refused(ValueError, "AdamWScheduleFree: requires betas[0] > 0, but betas[0] is 0.0"):
        optimizer.eval()


@pytest.mark.parametrize("order", [1, -1])
def test_schedule_free_state_dicts_pass_between_us_and_the_package(order):
    first, second = pair("AdamWScheduleFree")[::order]
    weights = train(
        source := ready(first(parameters(), 0.1, warmup_steps=5, foreach=False)), range(3)
    )
    source.eval()
    target = second(deepcopy(weights))
    target.load_state_dict(deepcopy(source.state_dict()))
    for optimizer in (source, target):
        train(ready(optimizer), range(3, 7))
    assert_same(*(source, target)[::order])


def test_prodigy_goes_on_from_a_state_dict_of_the_package():
    weights = [*parameters(), torch.nn.Parameter(torch.zeros(2, 3).double())]
    weights.append(torch.nn.Parameter(torch.arange(6.0).double().reshape(2, 3).t()))
    descend(source := prodigyopt.Prodigy(weights, d0=0.01), weights, range(4))
    assert [source.state[it]["p0"].shape for it in weights[-2:]] == [(), (6,)]
    target = optimops.torch.Prodigy(copies := deepcopy(weights))
    target.load_state_dict(saved := source.state_dict())
    descend(source, weights, range(4, 8))
    descend(target, copies, range(4, 8))
    assert_same(target, source)

    saved["state"] = {(last := len(weights) - 1): saved["state"][last] | {"s": torch.zeros(5)}}
    message = f"the saved s of weight {last} has shape (5,), but the weight has shape (3, 2)"
    with refused(ValueError, f"Prodigy: {message}"):
        target.load_state_dict(saved)


@pytest.mark.parametrize(
    "form", [{}, {"full_state_dict": True}, {"flatten_optimizer_state_dict": True}]
)
def test_a_distributed_state_dict_loads_into_an_optimizer_in_eval_mode(form):
    model, options = network(), StateDictOptions(**form)
    fit(model, source := ours("AdamWScheduleFree", model.parameters()), range(3))
    source.eval()
    saved = deepcopy(get_optimizer_state_dict(model, source, options=options))
    twin = deepcopy(model)
    twin.zero_grad()
    target = optimops.torch.AdamWScheduleFree(twin.parameters())
    set_optimizer_state_dict(twin, target, saved, options=options)
    assert_equal(fit(twin, ready(target), range(3, 6)), fit(model, ready(source), range(3, 6)))


def test_prodigy_waits_for_a_gradient_that_is_not_zero():
    optimizers = []
    for kind in pair("Prodigy"):
        optimizer = kind(
            weights := parameters(), weight_decay=0.5, d0=0.1, use_bias_correction=True
        )
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        optimizer.step()
        assert_equal(weights, parameters())
        descend(optimizer, weights, range(3))
        optimizers.append(optimizer)
    assert_same(*optimizers)


def test_prodigy_leaves_out_a_group_whose_rate_is_zero():
    optimizers = []
    for kind in pair("Prodigy"):
        weights = parameters()
        optimizer = kind([{"params": weights[3], "lr": 0}, {"params": weights[4]}], d0=0.01)
        descend(optimizer, weights, range(8))
        assert_equal(weights[3], parameters()[3])
        optimizers.append(optimizer)
    assert_same(*optimizers)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"slice_p": 11}, "requires slice_p == 1, but slice_p is 11"),
        ({"fsdp_in_use": True}, "requires not fsdp_in_use, but fsdp_in_use is true"),
    ],
)
def test_what_our_prodigy_lacks_is_refused_by_name(option, message):
    with refused(ValueError, f"Prodigy: {message}"):
        optimops.torch.Prodigy(parameters(), **option)
    with refused(ValueError, f"Prodigy: {message}"):
        optimops.torch.Prodigy([{"params": parameters()} | option])
