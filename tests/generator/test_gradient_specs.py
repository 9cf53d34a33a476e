"""`differentiable` and `backward`: their errors, and what each command says of them."""

import json

import pytest

from opgen.commands.verification import slopes

from .support import assert_refused, outcome, read, write

OUT = "{type: tensor<float32>, access: out}"
SQUARE = f"op: f\ntensors: {{x: tensor<float32>, y: {OUT}}}\nkernel: y = x * x\n"
DERIVED = f"{SQUARE}differentiable: true\n"
CANNOT = "it cannot have a gradient, since"


def with_own(tensors, rest=""):
    return f"{SQUARE}backward: ▸g\n---\nop: g\ntensors: {{{tensors}}}\n{rest}"


def with_tensors(tensors, kernel):
    return f"op: f\ntensors: {{{tensors}}}\nkernel: {kernel}\ndifferentiable: ▸true"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            f"{SQUARE}differentiable: ▸true\nbackward: g",
            "'differentiable' cannot go with 'backward'",
        ),
        ("op: f\ndifferentiable: ▸true", "a gradient is derived from a kernel, and there is none"),
        (
            with_tensors(f"x: list<tensor<float32>>, y: {OUT}", "y = total(sum(x))"),
            f"{CANNOT} 'x' is a list",
        ),
        (
            with_tensors("x: {type: tensor<float32>, access: inout}", "x *= 2"),
            f"{CANNOT} 'x' is updated in place",
        ),
        (
            with_tensors("x: tensor<float32>, y: {type: tensor<block8>, access: out}", "y = x"),
            f"{CANNOT} 'y' may be in 8-bit blocks",
        ),
        (
            with_tensors(
                "x: tensor<float32>, y: {type: tensor<bool>, access: out}", "y = any(x > 0)"
            ),
            f"{CANNOT} it has no floating output",
        ),
        (
            with_tensors(
                ", ".join([*(f"x{n}: tensor<float32>" for n in range(16)), f"y: {OUT}"]), "y = x0"
            ),
            "'f_backward' would have 33 tensors, but the most is 32",
        ),
        (
            f"{SQUARE}differentiable: ▸true\n---\nop: f_backward",
            "'f_backward' is already an operator",
        ),
        (f"{SQUARE}backward: ▸g", "unknown operator 'g'"),
        (
            with_own(f"grad_y: tensor, grad_x: {OUT}, z: tensor"),
            "'z' of 'g' is no field of 'f', and not the gradient of one",
        ),
        (
            with_own("grad_y: tensor, grad_x: tensor"),
            "'grad_x' of 'g' must be a tensor with 'access: out'",
        ),
        (with_own("grad_y: tensor"), "'g' gives no input's gradient"),
        (with_own(f"grad_x: {OUT}"), "'g' takes no output's gradient"),
    ],
)
def test_errors(spec, message):
    assert_refused(spec, f"{message} in gradient of 'f'")


def test_dump_shows_both_operators():
    write("specs", f=DERIVED)
    assert outcome("dump") == (
        0,
        "f(\n  x: tensor<float32>,\n  out y: tensor<float32>,\n)\n  backward f_backward\n\n"
        "f_backward(\n  x: tensor<float32>,\n  grad_y: tensor<float32>,\n"
        "  out grad_x: optional<tensor<float32>>,\n)\n",
        "",
    )
    ops = json.loads(outcome("dump", "--format", "json")[1])["ops"]
    assert [op.get("backward") for op in ops] == ["f_backward", None]
    assert "`f_backward` computes its gradients." in outcome("dump", "f", "--format", "docs")[1]


def test_diff_says_that_a_gradient_comes_and_goes():
    write("old", f=SQUARE)
    write("new", f=DERIVED)
    gained = "compatible  f: gains a gradient from 'f_backward'\ncompatible  f_backward: added\n"
    assert outcome("diff", "old", "new")[:2] == (0, gained)
    lost = "breaking    f: no longer has a gradient\nbreaking    f_backward: removed\n"
    assert outcome("diff", "new", "old")[:2] == (1, lost)


def checked(spec):
    return slopes.check(*read(spec.replace("▸", "")).operators, seed=0)


@pytest.mark.parametrize("factor", ["2.001", "(2 if x < 0 else 3)", "(0 / 0)"])
def test_finite_differences_find_a_wrong_element(factor):
    tensors = f"x: tensor<float32>, grad_y: tensor<float32>, grad_x: {OUT}"
    wrong = checked(with_own(tensors, f"kernel: grad_x = {factor} * x * grad_y")).wrong
    x, grad_y = (wrong.arguments[name][wrong.position] for name in ("x", "grad_y"))
    assert wrong.expected == pytest.approx(2 * x * grad_y)
    assert str(wrong).startswith(f"g: grad_x[{wrong.position}] is {wrong.found:.7g}, but finite")


def test_what_finite_differences_cannot_judge_is_not_called_right():
    nowhere = checked(DERIVED.replace("x * x", "sqrt(x - 9)"))
    assert str(nowhere) == "grad_x not compared, since no sample was finite and smooth"
    by_hand = checked(with_own(f"grad_y: tensor, grad_x: {OUT}"))
    assert str(by_hand) == "gradients involve hand-written code, so are not compared"
