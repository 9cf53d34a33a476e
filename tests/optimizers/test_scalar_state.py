"""State that is one number, for each weight, each group or the optimizer, and further methods."""

import pickle

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import opgen
from tests.library.support import refused

from .support import SPECS, changes_nothing, snapshot


@pytest.fixture(scope="module")
def gauged(private_cache, quick_builds):
    return opgen.load(SPECS).optim.Gauged


def started(gauged, dtypes=("float64", "float64"), **second):
    """After this step the peaks are 2 and the base, and the pace is 1 + 4 + 1/16."""
    groups = [{"params": np.zeros(2, dtypes[0])}, {"params": np.zeros(1, dtypes[1])} | second]
    optimizer = gauged(groups, 81 / 4)
    optimizer.step([np.array([2, -2], dtypes[0]), np.array([0.25], dtypes[1])])
    return optimizer


def weights(optimizer):
    return [group["params"][0].tolist() for group in optimizer.param_groups]


@pytest.mark.parametrize("dtypes", [("float64", "float64"), ("float32", "float64")])
@pytest.mark.parametrize(
    ("second", "peak", "moved"), [({}, 0.5, -1), ({"base": 0.125}, 0.25, -0.5)]
)
def test_numbers_start_as_told_and_a_total_spans_all_calls(gauged, dtypes, second, peak, moved):
    optimizer = started(gauged, dtypes, **second)
    assert [state["peak"] for state in optimizer.state] == [2, peak]
    assert [(it["pace"], it["is_open"]) for it in optimizer.param_groups] == [(81 / 16, True)] * 2
    assert weights(optimizer) == [[-2, 2], [moved]]


def test_numbers_carry_over_whichever_weights_have_gradients(gauged):
    optimizer = started(gauged, base=0.125)
    optimizer.step([None, np.array([4.0])])
    optimizer.step([np.ones(2), None])
    optimizer.step([None, None])
    assert [state["peak"] for state in optimizer.state] == [2, 4]
    assert [group["pace"] for group in optimizer.param_groups] == [81 / 16 + 16 + 1] * 2


def test_a_later_group_joins_the_optimizers_state(gauged):
    optimizer = started(gauged)
    optimizer.add_param_group({"params": np.zeros(1), "pace": 7})
    assert optimizer.param_groups[2]["pace"] == 81 / 16


def test_a_groups_number_is_its_own_and_advances_without_gradients(gauged, tmp_path):
    def numbers(optimizer):
        return [(it["spent"], it["seen"]) for it in optimizer.param_groups]

    tallied = opgen.load(SPECS).optim.Tallied
    optimizer = tallied([{"params": np.zeros(1)}, {"params": np.zeros(1), "lr": 10}])
    optimizer.step([np.ones(1), None])
    optimizer.add_param_group({"params": np.zeros(1)})
    optimizer.step([None, np.full(1, 2.0), np.full(1, 4.0)])
    assert numbers(optimizer) == [(3, 7), (30, 7), (2, 7)]
    assert weights(optimizer) == [[-2], [-60], [-8]]

    optimizer.save(tmp_path / "file")
    loaded = tallied([{"params": np.zeros(1)} for _ in range(3)])
    loaded.load(tmp_path / "file")
    assert numbers(loaded) == numbers(optimizer)


def test_a_refused_step_leaves_the_numbers(gauged):
    optimizer = started(gauged, base=0.125)
    with changes_nothing(
        optimizer, ValueError, "Gauged: gs[1] has shape (3,), but ws[1] has shape (1,)"
    ):
        optimizer.step([np.full(2, 9.0), np.ones(3)])


@pytest.mark.parametrize("value", [None, "1"])
def test_something_else_in_place_of_a_number_is_refused(gauged, value):
    optimizer, grads = started(gauged), [np.ones(2), np.ones(1)]
    predicate = "is None" if value is None else "has type str"
    optimizer.param_groups[0]["pace"] = value
    with refused(TypeError, f"Gauged: pace {predicate}, but must be a number"):
        optimizer.step(grads)
    optimizer.state[1]["peak"] = value
    with refused(TypeError, f"Gauged: peak of weight 1 {predicate}, but must be a number"):
        optimizer.step(grads)
    assert weights(optimizer) == [[-2, 2], [-1]]


def test_checkpoints_and_pickles_keep_the_numbers(gauged, tmp_path):
    first = started(gauged)
    first.save(tmp_path / "file")
    second = gauged([{"params": np.array(it)} for it in weights(first)])
    second.load(tmp_path / "file")
    optimizers = first, second, pickle.loads(pickle.dumps(first))
    for optimizer in optimizers:
        optimizer.step([np.array([1.0, 0.3]), np.array([0.1])])
    assert [snapshot(it) for it in optimizers[1:]] == [snapshot(first)] * 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda tensors, _: tensors.pop("1.peak"), "the saved peak of weight 1 is missing"),
        (
            lambda tensors, _: tensors.update({"0.peak": np.ones(2)}),
            "the saved peak of weight 0 is not a number",
        ),
        (
            lambda _, it: it.update(groups=it["groups"].replace('"pace": 5.0625, ', "")),
            "the saved pace is missing",
        ),
        (
            lambda _, it: it.update(groups=it["groups"].replace("5.0625", '"x"')),
            "the saved pace is not a number",
        ),
    ],
)
def test_a_checkpoint_without_a_number_is_refused(gauged, tmp_path, damage, cause):
    optimizer = started(gauged)
    optimizer.save(path := tmp_path / "file")
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    damage(tensors := load_file(path), metadata)
    save_file(tensors, path, metadata)
    with changes_nothing(optimizer, ValueError, f"Gauged: cannot load {path}: {cause}"):
        optimizer.load(path)


def test_a_method_runs_its_operator_on_the_weights_that_have_had_a_step(gauged):
    optimizer = started(gauged, base=0.125)
    optimizer.add_param_group({"params": np.full(1, 7.0)})
    optimizer.rewind()
    assert (weights(optimizer), optimizer.state[2]) == ([[0, 0], [0], [7]], {})
    optimizer.rewind()
    assert weights(optimizer) == [[-2, 2], [-0.5], [7]]
    assert gauged.rewind.__doc__ == "Swaps the weights with their origins."


def test_a_step_can_require_a_state_that_a_method_sets(gauged):
    optimizer = gauged([np.zeros(1)])
    optimizer.rewind()
    with refused(RuntimeError, "Gauged: cannot step, as is_open is off. Call rewind() once more."):
        optimizer.step([np.ones(1)])
    optimizer.rewind()
    optimizer.step([np.ones(1)])
    assert weights(optimizer) == [[-0.25]]


def test_a_condition_is_checked_like_the_bounds(gauged):
    message = "Gauged: requires lr * base < 100, but lr is {} and base is {}"
    with refused(ValueError, message.format(200.0, 0.5)):
        gauged([np.zeros(1)], 200)
    optimizer = started(gauged)
    with changes_nothing(optimizer, ValueError, message.format(20.25, 8.0)):
        optimizer.add_param_group({"params": np.zeros(1), "base": 8})
    optimizer.param_groups[1]["lr"] = 81 * 4  # As a schedule may.
    optimizer.step([np.zeros(2), np.zeros(1)])
    optimizer.param_groups[1]["base"] = 7
    with changes_nothing(optimizer, ValueError, "Gauged: requires base != 7, but base is 7.0"):
        optimizer.step([np.ones(2), np.ones(1)])
