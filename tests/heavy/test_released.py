"""What a release wrote with torch opens, and training goes on to the bits that it reached."""

import pickle
import runpy

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import (
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)

import optimops
from tests.released.releases import every_release, read
from tests.released.torch_training import DISTRIBUTED_RUN, TorchTraining, model_of, one_process
from tests.released.training import RUNS

pytestmark = every_release
every_run = pytest.mark.parametrize("run", RUNS)
training = TorchTraining()


@every_run
def test_a_state_dict_continues(release, run):
    optimizer = training.blank(run)
    optimizer.load_state_dict(torch.load(release / f"torch/{run}.pt", weights_only=True))
    assert training.finish(optimizer) == read(release / "torch/finished.json")[run]


@every_run
def test_a_state_dict_has_the_same_keys(release, run):
    def keys(saved):
        states = {position: set(state) for position, state in saved["state"].items()}
        return set(saved), states, [set(group) for group in saved["param_groups"]]

    recorded = torch.load(release / f"torch/{run}.pt", weights_only=True)
    assert keys(training.interrupted(run).state_dict()) == keys(recorded)


@every_run
def test_a_pickled_optimizer_continues(release, run):
    optimizer = pickle.loads((release / f"torch/{run}.pickle").read_bytes())
    assert training.finish(optimizer) == read(release / "torch/finished.json")[run]


def test_a_distributed_checkpoint_continues(release):
    optimizer = training.new(DISTRIBUTED_RUN)
    model = model_of(optimizer)
    state = {"model": model.state_dict(), "optimizer": get_optimizer_state_dict(model, optimizer)}
    with one_process():
        dcp.load(state, checkpoint_id=release / "torch/distributed")
    model.load_state_dict(state["model"])
    set_optimizer_state_dict(model, optimizer, state["optimizer"])
    assert training.finish(optimizer) == read(release / "torch/distributed.json")


def test_the_transformer_example_follows_torch(release):
    """Its losses come from torch's random numbers and kernels, so none are recorded."""
    train = runpy.run_path(str(release / "examples/transformer.py"))["train"]
    ours = train(optimops.torch.AdamW, steps=10)
    np.testing.assert_allclose(ours, train(torch.optim.AdamW, steps=10), rtol=1e-3)
    assert ours[-1] < ours[0]
