"""Optimizers from a user's specs."""

import inspect
import pickle

import numpy as np
import pytest

import opgen
from tests.library.support import refused

from .support import SPECS, changes_nothing, snapshot


@pytest.fixture(scope="module")
def optim(private_cache, quick_builds):
    return opgen.load(SPECS).optim


def values(state):
    return {key: np.asarray(value).tolist() for key, value in state.items()}


def test_state_starts_as_a_number_an_option_or_the_weight_and_exists_when_due(optim):
    groups = [{"params": np.array([5.0])}, {"params": np.array([6.0]), "seed": 7, "anchored": True}]
    optimizer = optim.Starts(groups, 0.5)
    optimizer.step([np.ones(1), np.ones(1)])
    assert [group["params"].tolist() for group in groups] == [[4.5], [5.5]]
    assert list(map(values, optimizer.state)) == [
        {"one": [1], "low": [np.inf], "seeded": [3]},
        {"one": [1], "low": [np.inf], "seeded": [7], "anchor": [6]},
    ]


@pytest.mark.parametrize(("bonus", "expected"), [(None, None), (0, None), (0.1, [-0.5])])
def test_state_may_depend_on_an_optional_number(optim, bonus, expected):
    optimizer = optim.Starts([np.ones(1)], 0.5, bonus=bonus)
    optimizer.step([np.ones(1)])
    assert values(optimizer.state[0]).get("extra") == expected


def test_an_option_without_a_default_is_required(optim):
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'rate'"):
        optim.Starts([np.ones(1)])


def test_reserved_names_get_an_underscore_and_their_values_arrive(optim):
    weight = np.zeros(2)
    options = dict.fromkeys(["params_", "name_", "state_dtype_", "fused_", "super_"], 1)
    optim.Optimizer_([weight], lambda_=0.5, float=2, **options).step([np.array([16.0, -16.0])])
    assert weight.tolist() == [-8 + 7 + 24, 2 + 24]


def test_enums_and_optional_options_differ_by_group(optim):
    own = [{}, {"mode": "signed"}, {"limit": 2}, {"limit": 3}, {"scale": np.array([2.0])}]
    groups = [{"params": np.zeros(())} | options for options in own]
    optim.Optimizer_(groups, 1, "plain").step([np.array(5.0)] * 5)
    assert [group["params"].item() for group in groups] == [-5, -1, -2, -3, -10]


def test_errors_name_options_as_the_class_does(optim):
    with refused(TypeError, "Optimizer_: lambda_ is None, but must be a number"):
        optim.Optimizer_([], None)
    with refused(ValueError, "Optimizer_: mode is 'gs[5]', but must be one of 'plain', 'signed'"):
        optim.Optimizer_([], 1, "gs[5]")


def test_docs_stay_text(optim):
    lines = inspect.getdoc(optim.Optimizer_).splitlines()
    assert 'a """ b */ C:\\users\\new {{ x }} β₂ ends in \\' in lines
    assert '    lambda_: say """' in lines


def test_a_hand_written_operator_gets_counts_state_and_each_groups_options(optim):
    groups = [{"params": np.zeros(1)}, {"params": np.zeros(1), "stride": [10]}]
    optimizer = optim.ByHand(groups)
    optimizer.step([np.ones(1), None])
    optimizer.step([np.ones(1), np.ones(1)])
    assert [group["params"].tolist() for group in groups] == [[-3], [-10]]
    assert list(map(values, optimizer.state)) == [
        {"tick": 2, "visits": [2]},
        {"tick": 1, "visits": [1]},
    ]


def test_a_hand_written_operators_refusal_advances_no_count(optim):
    optimizer = optim.ByHand([np.zeros(1)], label="")
    with changes_nothing(optimizer, ValueError, "by_hand: the label is empty"):
        optimizer.step([np.ones(1)])


@pytest.mark.parametrize(
    ("name", "plain", "options"),
    [
        ("Starts", {"rate": 1}, {"rate": 0.5, "anchored": True, "bonus": 2.0}),
        ("Optimizer_", {"lambda_": 1}, {"lambda_": 0.5, "mode": "signed", "limit": 0.25}),
        ("ByHand", {}, {"label": 'β"\n', "stride": (3.0,)}),
    ],
)
def test_checkpoints_and_pickles_continue(optim, name, plain, options, tmp_path):
    weight, grads = np.ones(1), [np.full(1, 3.0)]
    saved = getattr(optim, name)([weight], **options)
    saved.step(grads)
    saved.save(tmp_path / "saved")
    loaded = getattr(optim, name)([weight.copy()], **plain)
    loaded.load(tmp_path / "saved")
    unpickled = pickle.loads(pickle.dumps(saved))
    for optimizer in (saved, loaded, unpickled):
        optimizer.step(grads)
    assert snapshot(saved) == snapshot(loaded) == snapshot(unpickled)


def test_a_master_follows_a_changed_weight_and_an_average_does_not(optim):
    optimizer = optim.Averaged([weight := np.array([9, 9], "float16")])
    optimizer.step([np.array([2, 2], "float16")])
    weight[0] = 4
    optimizer.step([np.array([2, 2], "float16")])
    assert values(optimizer.state[0]) == {"wide": [2, 5], "mean": [5, 6.5]}
