"""Hooks and the profiler see a step, also after steps that nobody watched."""

import pytest
import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

import optimops


@pytest.fixture
def optimizer():
    weight = torch.zeros(1)
    weight.grad = torch.ones(1)
    optimizer = optimops.torch.SGD([weight], lr=1.0)
    optimizer.step()
    return optimizer


@pytest.mark.parametrize(
    ("register", "weight"),
    [
        (torch.optim.Optimizer.register_step_pre_hook, -1),
        (torch.optim.Optimizer.register_step_post_hook, -2),
        (lambda _, hook: register_optimizer_step_pre_hook(hook), -1),
        (lambda _, hook: register_optimizer_step_post_hook(hook), -2),
    ],
    ids=["pre", "post", "global pre", "global post"],
)
def test_a_hook_runs_until_it_is_removed(optimizer, register, weight):
    seen = []
    with register(optimizer, lambda it, *_: seen.append(it.param_groups[0]["params"][0].item())):
        optimizer.step()
    optimizer.step()
    assert seen == [weight]


def test_the_profiler_records_a_step(optimizer):
    with torch.autograd.profiler.profile() as profile:
        optimizer.step()
    assert "Optimizer.step#SGD.step" in [event.name for event in profile.function_events]
