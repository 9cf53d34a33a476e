"""Seeded weights and gradients, and a record of all that a step may change."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from optimops import optim
from optimops._runtime.calls import Call
from tests.cases import numpy_dtype
from tests.library.support import refused

SPECS = Path(__file__).with_name("specs")
SHAPES = [(3, 5), (), (67,), (0, 4), (2, 3, 4)]
FULLEST = {
    "AdamW": {"amsgrad": True, "master_weights": True, "max_grad_norm": 1.0},
    "Adam": {"amsgrad": True, "master_weights": True, "max_grad_norm": 1.0},
    "Adadelta": {},
    "Adafactor": {},
    "Adagrad": {"lr_decay": 0.1, "initial_accumulator_value": 0.5},
    "Adamax": {},
    "ASGD": {"t0": 1},
    "NAdam": {},
    "RAdam": {"betas": (0.9, 0.99)},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Rprop": {},
    "SGD": {"momentum": 0.9, "dampening": 0.25},
    "Lion": {},
    "LARS": {},
    "LAMB": {},
    "AdamWScheduleFree": {"warmup_steps": 7},
    "Prodigy": {"d0": 0.1, "use_bias_correction": True},
}
"""For each optimizer, options under which it has all of its state and passes."""

every_optimizer = pytest.mark.parametrize("name", FULLEST)


def arrays(seed, dtype="float32", shapes=SHAPES):
    random = np.random.default_rng(seed)
    return [np.asarray(random.normal(size=shape)).astype(numpy_dtype(dtype)) for shape in shapes]


def rates(name, lr, weight_decay):
    return {"lr": lr} | ({} if name == "Rprop" else {"weight_decay": weight_decay})


def ready(optimizer):
    """In train mode, if it has modes."""
    if hasattr(optimizer, "train"):
        optimizer.train()
    return optimizer


def fullest(name, weights, **options):
    return ready(getattr(optim, name)(weights, **rates(name, 0.1, 0.1) | FULLEST[name] | options))


def train(optimizer, seeds, dtype="float32", shapes=SHAPES):
    for seed in seeds:
        optimizer.step(arrays(seed, dtype, shapes))
    return optimizer


def snapshot(optimizer):
    """The weights, options and state, comparable bit for bit."""

    def frozen(value):
        if isinstance(value, dict):
            return {key: frozen(item) for key, item in value.items()}
        if isinstance(value, list):
            return [frozen(item) for item in value]
        if hasattr(value, "copy_to_host"):
            value = value.copy_to_host()
        if isinstance(value, np.ndarray):
            return value.dtype.name, value.shape, value.tobytes()
        return value

    return frozen({"groups": optimizer.param_groups, "state": optimizer.state})


@contextmanager
def changes_nothing(optimizer, kind, message):
    before = snapshot(optimizer)
    with refused(kind, message):
        yield
    assert snapshot(optimizer) == before


def assert_waits_for_a_step(step, action):
    """Starts the action on another thread in the midst of the step."""
    run, started, finished_early = Call.run, [], []

    def run_and_start(*arguments):
        run(*arguments)
        if not started:
            started.append(pool.submit(action))
            finished_early.extend(wait(started, timeout=0.1).done)

    with ThreadPoolExecutor(1) as pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Call, "run", run_and_start)
        step()
        started[0].result()
    assert not finished_early
