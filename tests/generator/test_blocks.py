"""Where a spec may put block8, and what changes a fingerprint on the way there."""

import pytest

from opgen.model.description import fingerprint

from .support import assert_refused, read

HINTS = {
    "op: f\ntensors: {x: tensor<float32>, ▸b: tensor<block8>}": (
        "only a kernel's per-element tensors can be"
    ),
    "op: f\ntensors: {x: {type: list<tensor<float32>>, access: inout}, ▸b: tensor<block8>}\n"
    "kernel: x = b": "only a kernel's per-element tensors can be",
    "op: f\ntensors: {▸b: tensor<ublock8>, y: {type: tensor<float32>, access: out}}\n"
    "kernel: y = b": "the first required tensor gives the others their shape; put another first",
    "op: f\ntensors: {x: {type: tensor<float32>, access: inout}, ▸b: tensor<block8>}\n"
    "kernel: x = round_like(x, b)": (
        "round_like needs a dtype whose values do not depend on their neighbours"
    ),
    "op: f\ntensors: {w: {type: list<tensor<float32>>, access: inout}, ▸b: list<tensor<block8>>}\n"
    "kernel: w -= b\noptimizer: {name: F, weights: w, grads: b}": (
        "an optimizer's state can be, but not its weights or gradients"
    ),
}


@pytest.mark.parametrize("spec", HINTS)
def test_blocks_in_the_wrong_place(spec):
    assert_refused(spec, "tensor 'b' cannot be in 8-bit blocks in 'f'", HINTS[spec])


def test_formerly_keeps_the_fingerprint_of_a_tensor_that_gets_its_own_variable():
    def of(dtypes, second):
        spec = f"op: f\ndtypes: {dtypes}\ntensors: {{x: list<tensor<S>>, y: {second}}}"
        return fingerprint(read(spec)["f"])

    old, both = of("{S: float32}", "list<tensor<S>>"), "{S: float32, V: float16}"
    assert of(both, "{type: list<tensor<V>>, formerly: S}") == old != of(both, "list<tensor<V>>")
    assert of(both, "{type: tensor<V>, formerly: S}") != old
