"""`opgen diff` on `shape`: a change breaks callers just if it refuses a call that was valid."""

import pytest

from tests import cases

from .test_diff import BREAKING, COMPATIBLE, diff


def hand_written(a="shape: [m, k]", b="shape: [k, n]", c="shape: [m, n]"):
    keys = {"a": a, "b": b, "c": f"access: out, {c}"}
    lines = (f"  {name}: {{type: tensor<float32>, {it}}}\n" for name, it in keys.items())
    return "op: f\ntensors:\n" + "".join(lines)


@pytest.mark.parametrize(
    ("changed", "lines"),
    [
        ({"a": "shape: [m, j]", "b": "shape: [j, n]"}, ["No changes."]),
        ({"b": "shape: [n, k]"}, [f"{BREAKING}'b' must have shape [n, k]"]),
        (
            {"b": "shape: [k, 3]", "c": "shape: [m, 3]"},
            [f"{BREAKING}'b' must have shape [k, 3]", f"{BREAKING}'c' must have shape [m, 3]"],
        ),
        ({"a": "shape: [m, k, 1]"}, [f"{BREAKING}'a' must have shape [m, k, 1]"]),
        ({"b": "shape: [j, n]"}, [f"{COMPATIBLE}'b' may now have shape [j, n]"]),
        (
            {"a": "shape: [..., m, k]", "c": "shape: [..., m, n]"},
            [
                f"{COMPATIBLE}'a' may now have shape [..., m, k]",
                f"{COMPATIBLE}'c' may now have shape [..., m, n]",
            ],
        ),
    ],
)
def test_a_shape_that_is_renamed_tightened_or_loosened(changed, lines):
    assert diff(hand_written(), hand_written(**changed)) == lines


def test_any_axes_are_not_one_axis():
    old, new = (hand_written(f"shape: [{it}, k]", c="shape: [n]") for it in ("...", "m"))
    assert diff(old, new) == [f"{BREAKING}'a' must have shape [m, k]"]


def test_a_shape_may_say_what_rank_and_like_said():
    old = hand_written("rank: 2", "", "like: a")
    assert diff(old, hand_written("shape: [m, n]", "")) == ["No changes."]


def test_a_kernel_whose_axes_swap_names_gives_other_results():
    old = """\
op: f
tensors: {x: {type: tensor<float32>, shape: [m, n], access: inout}}
kernel: x /= sum(x, n)
"""
    assert diff(old, old.replace("m, n", "n, m")) == [f"{BREAKING}the kernel gives other results"]


def test_an_operator_that_joins_a_class_breaks_it_if_it_takes_weights_over():
    both = (cases.BUNDLED / "adafactor.yaml").read_text()
    factored, unfactored = both.split("---\n")
    assert diff(factored, both) == ["compatible  adafactor_unfactored: added"]
    assert diff(unfactored, both) == [
        "breaking    adafactor: replaces 'adafactor_unfactored' in optimizer 'Adafactor' "
        "for weights of rank 2",
        "compatible  adafactor: added",
    ]
