"""Groups that take separate calls, many groups, and the options that groups hold."""

import sys
from fractions import Fraction

import numpy as np
import pytest

import optimops
from optimops import optim
from optimops._runtime.native import extension
from tests.library.support import ones, refused

from .support import changes_nothing


def apart(weights):
    return optim.AdamW([{"params": w, "eps": 0.5 ** (i % 2)} for i, w in enumerate(weights)])


@pytest.mark.parametrize("make", [optim.AdamW, apart])
@pytest.mark.parametrize("start", [0, 1])
def test_overlapping_weights_are_refused_in_one_call_or_several(make, start):
    other, whole = ones(2, 3)
    optimizer = make([other, whole[start : start + 2], whole[:2]])
    message = "AdamW: weights[2] is written, but overlaps weights[1] in memory"
    with changes_nothing(optimizer, ValueError, message):
        optimizer.step(ones(2, 2, 2))


def test_a_gradient_that_another_call_writes_is_refused_at_a_later_step():
    optimizer, grads = apart(weights := ones(2, 2)), ones(2) * 2
    optimizer.step(grads)
    message = "AdamW: weights[0] is written, but overlaps grads[1] in memory"
    for _ in range(2):
        with changes_nothing(optimizer, ValueError, message):
            optimizer.step([grads[0], weights[0]])


def test_tensors_that_stay_where_they_are_are_compared_once(monkeypatch):
    optimizer, grads, compared = apart(ones(2, 2)), ones(2, 2), []
    monkeypatch.setattr(extension(), "check_overlap", lambda plans, _: compared.append(len(plans)))
    for _ in range(3):
        optimizer.step(grads)
    assert compared == [2]


def test_a_weight_that_was_replaced_in_its_group_may_be_added_again():
    first, second = ones(2, 2)
    optimizer = optim.SGD([first], lr=1)
    optimizer.param_groups[0]["params"][0] = second
    optimizer.add_param_group({"params": first})
    optimizer.step(ones(2, 2))
    assert [first.tolist(), second.tolist()] == [[0, 0]] * 2


def lines_run(action):
    lines, before = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return trace

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return lines


class Compared:
    """An option's value whose comparisons are lines of Python, and so are counted."""

    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value

    def __hash__(self):
        return hash(self.value)


def test_the_constructor_is_linear_in_the_groups():
    def work(count):
        groups = [{"params": weight} for weight in ones(*[1] * count)]
        return lines_run(lambda: optim.SGD(groups))

    assert work(200) < 4.1 * work(50)


def test_sorting_groups_into_calls_is_linear():
    def work(count):
        optimizer = optim.SGD([{"params": weight} for weight in ones(*[1] * count)])
        for index, group in enumerate(optimizer.param_groups):
            group["dampening"] = Compared(index)
        return lines_run(lambda: optimizer.step([None] * count))

    assert work(200) < 4.1 * work(50)


def test_a_rate_is_checked_where_it_is_passed_and_not_where_a_schedule_took_it():
    optimizer = optim.SGD(weights := ones(1))
    optimizer.param_groups[0]["lr"] = -0.5
    optimizer.step(ones(1))
    assert weights[0].tolist() == [1.5]
    with refused(ValueError, "SGD: lr is -0.5, but must be at least 0.0"):
        optimizer.add_param_group({"params": ones(1), "lr": -0.5})
    with refused(ValueError, "sgd: lrs is -0.5, but must be at least 0.0"):
        optimops.sgd(weights, ones(1), lrs=-0.5)


def test_options_are_kept_as_plain_values():
    groups = [{"params": ones(1), "eps": np.float32(0.5), "weight_decay": Fraction(1, 4)}]
    (group,) = optim.AdamW(groups, betas=iter([0.5, np.float64(0.75)])).param_groups
    found = [group[key] for key in ("eps", "weight_decay", "betas")]
    assert repr(found) == "[0.5, 0.25, (0.5, 0.75)]"
