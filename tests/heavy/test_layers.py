"""The layers of examples/layers, and the gradient at each kink, against torch."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import opgen
from tests.gradients.support import LAYERS, differentiable, gradients

ROWS, COLUMNS = (3, 5, 70), (70,)
PEERS = {
    "rms_norm": (lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6), ROWS, COLUMNS),
    "layer_norm": (lambda x, w, b: functional.layer_norm(x, w.shape, w, b), ROWS, COLUMNS, COLUMNS),
    "softmax": (lambda x: x.softmax(-1), ROWS),
    "swiglu": (lambda gate, up: functional.silu(gate) * up, ROWS, ROWS),
    "bias_gelu": (lambda x, bias: functional.gelu(x + bias), ROWS, COLUMNS),
}
each_layer = pytest.mark.parametrize("name", PEERS)


@pytest.fixture(scope="module")
def layers(quick_builds):
    return opgen.load(LAYERS).torch


def inputs(name, dtype=torch.float32, width=70):
    torch.manual_seed(0)
    shapes = ((*it[:-1], width) for it in PEERS[name][1:])
    return [torch.randn(it).to(dtype).requires_grad_() for it in shapes]


def both_ways(layer, tensors):
    y = layer(*tensors)
    weights = torch.arange(y.numel()).reshape(y.shape) % 7 - 3
    return [y, *torch.autograd.grad(y, tensors, weights.to(y.dtype))]


@each_layer
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_forward_and_backward_agree_with_torch_in_float64(layers, name, dtype):
    tensors = inputs(name, dtype)
    expected = both_ways(PEERS[name][0], [it.detach().double().requires_grad_() for it in tensors])
    working_eps = torch.finfo(torch.promote_types(dtype, torch.float32)).eps
    for found, exact in zip(both_ways(getattr(layers, name), tensors), expected, strict=True):
        assert found.dtype is dtype
        atol = max(8 * working_eps * exact.abs().max().item(), torch.finfo(dtype).tiny)
        torch.testing.assert_close(found.double(), exact, rtol=torch.finfo(dtype).eps, atol=atol)


@each_layer
def test_gradcheck_and_opcheck(layers, name):
    assert torch.autograd.gradcheck(getattr(layers, name), inputs(name, torch.float64, width=3))
    torch.library.opcheck(getattr(layers, name), inputs(name))


@each_layer
def test_one_compiled_graph_serves_every_size(layers, name):
    layer = getattr(layers, name)
    torch.compiler.reset()
    compiled = torch.compile(
        lambda *it: layer(*it), backend="aot_eager", fullgraph=True, dynamic=True
    )
    compiled(*inputs(name))
    with torch.compiler.set_stance("fail_on_recompile"):
        tensors = inputs(name, width=9)
        torch.testing.assert_close(
            both_ways(compiled, tensors), both_ways(layer, tensors), rtol=0, atol=0
        )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Of torch's own imports.
def test_inductor_runs_them_all(layers):
    def model(x, weight, bias):
        x = layers.swiglu(layers.rms_norm(x, weight), layers.layer_norm(x.detach(), bias.detach()))
        return layers.softmax(layers.bias_gelu(x, bias))

    torch.compiler.reset()
    compiled, tensors = torch.compile(model, fullgraph=True, dynamic=True), inputs("layer_norm")
    torch.testing.assert_close(
        both_ways(compiled, tensors), both_ways(model, tensors), rtol=0, atol=0
    )


@each_layer
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing_changes_no_bit(layers, name, use_reentrant):
    layer, plain, again = getattr(layers, name), inputs(name), inputs(name)
    layer(*plain).square().sum().backward()
    checkpoint(layer, *again, use_reentrant=use_reentrant).square().sum().backward()
    torch.testing.assert_close([it.grad for it in again], [it.grad for it in plain], rtol=0, atol=0)


@each_layer
def test_under_autocast_a_layer_takes_bfloat16_beside_float32(layers, name):
    def after_linear(layer):
        def run(x, *others):
            with torch.autocast("cpu"):
                return layer(functional.linear(x, torch.eye(70)), *others).float()

        return both_ways(run, inputs(name))

    exact = after_linear(lambda x, *others: PEERS[name][0](x.float(), *others))
    torch.testing.assert_close(after_linear(getattr(layers, name)), exact, rtol=2**-7, atol=1e-5)


def test_only_the_gradients_that_are_needed_are_asked_for(layers):
    x, weight, bias = inputs("layer_norm")
    wanted = layers.layer_norm_backward(x.detach(), weight, torch.ones(ROWS), grad_weight=True)
    assert [it is None for it in wanted] == [True, False, True]
    layers.layer_norm(x.detach(), weight, bias.detach()).sum().backward()
    assert torch.equal(weight.grad, wanted[1])


def test_an_empty_batch(layers):
    x, weight = torch.ones(0, 4, requires_grad=True), torch.ones(4, requires_grad=True)
    layers.rms_norm(x, weight).sum().backward()
    assert (x.grad.shape, weight.grad.tolist()) == ((0, 4), [0] * 4)


@pytest.mark.parametrize(
    ("formula", "peer"),
    [
        ("abs(x) + sign(w) + floor(v)", lambda x, w, v: x.abs() + w.sign() + v.floor()),
        ("max(x, w) + 3 * min(w, v)", lambda x, w, v: x.maximum(w) + 3 * w.minimum(v)),
        ("clip(x, w, v)", torch.clamp),
        ("pow(x, w) + sqrt(v)", lambda x, w, v: x**w + v.sqrt()),
        ("x ** 0 + w ** 2.0 + log(v)", lambda x, w, v: x**0 + w**2.0 + v.log()),
        (
            "amax(x, c) + amax(w) + amax(v, r)",
            lambda x, w, v: x.amax(1, True) + w.amax() + v.amax(0),
        ),
    ],
)
@pytest.mark.parametrize("awkward", [0.5, math.nan])
def test_at_a_kink_the_gradient_is_torchs(formula, peer, awkward):
    if formula.startswith("abs") and math.isnan(awkward):
        awkward = math.inf  # torch's sign of NaN is 0, where the manual's is NaN.
    points = np.array([*itertools.product([-1.0, 0, 1, awkward], repeat=3)]).T.reshape(3, 8, 8)
    _, backward = differentiable(f"y = {formula}", **dict.fromkeys("xwvy", "rc"))
    found = gradients(backward, **dict(zip("xwv", points, strict=True)), grad_y=np.ones((8, 8)))
    tensors = [torch.tensor(it, requires_grad=True) for it in points]
    expected = torch.autograd.grad(
        peer(*tensors).expand(8, 8).sum(), tensors, materialize_grads=True
    )
    for name, gradient in zip("xwv", expected, strict=True):
        np.testing.assert_allclose(found[name], gradient, rtol=1e-14, err_msg=name)


@pytest.mark.parametrize(
    ("name", "strides", "expected"),
    [("swiglu", (3, 1), (3, 1)), ("swiglu", (1, 2), (1, 2)), ("softmax", (3, 1), (0, 0))],
)
def test_off_the_cpu_a_kernel_without_axes_gets_its_gradient_in_its_inputs_layout(
    layers, name, strides, expected
):
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if f"{name}_backward" in function.name():
                seen.append(args[len(tensors)].stride())
            return function(*args, **kwargs or {})

    seen = []
    x = torch.empty_strided((2, 3), strides, device="meta", requires_grad=True)
    tensors = [x] * len(PEERS[name][1:])
    total = getattr(layers, name)(*tensors).sum()
    with Spy():
        total.backward()
    assert seen == [expected]
