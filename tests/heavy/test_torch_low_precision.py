"""8-bit state, stochastic rounding, gradients of another dtype and GradScaler, with torch."""

import io
from copy import deepcopy

import pytest
import torch

from .support import (
    OPTIONS,
    assert_equal,
    every_class,
    give_gradients,
    ours,
    parameters,
    torchs,
    train,
    weights_of,
)

RECIPES = {
    "bfloat16": {"stochastic_rounding": True, "state_dtype": torch.bfloat16, "seed": 3},
    "block8": {"stochastic_rounding": True, "state_dtype": "block8"},
}


def through_a_file(state_dict):
    torch.save(state_dict, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("name", ["AdamW", "Lion"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_state_dict_resumes_bit_for_bit(name, recipe):
    weights = parameters(torch.bfloat16, [(5, 7), (2, 3, 4, 5), (), (0,)])
    weights[1].data = weights[1].data.contiguous(memory_format=torch.channels_last)
    first = ours(name, weights, **RECIPES[recipe])
    train(first, range(3))
    second = ours(name, deepcopy(weights), seed=11)
    second.load_state_dict(through_a_file(first.state_dict()))
    assert_equal(train(second, range(3, 6)), train(first, range(3, 6)))
    assert_equal(second.state_dict()["state"], first.state_dict()["state"])


def test_torchs_state_goes_into_blocks_and_back():
    theirs = torchs("AdamW", parameters(torch.float32))
    train(theirs, range(3))
    coded = ours("AdamW", deepcopy(weights_of(theirs)), state_dtype="block8")
    coded.load_state_dict(theirs.state_dict())
    back = torchs("AdamW", weights_of(coded))
    back.load_state_dict(through_a_file(coded.state_dict(decoded=True)))
    assert {it["exp_avg"].dtype for it in coded.state.values()} == {torch.int8}
    expected = theirs.state_dict()["state"]
    torch.testing.assert_close(back.state_dict()["state"], expected, rtol=1 / 16, atol=1e-6)
    torch.testing.assert_close(train(back, [3]), train(theirs, [3]), rtol=0, atol=2e-3)


def test_float32_gradients_of_bfloat16_weights_are_not_rounded():
    weight = torch.nn.Parameter(torch.ones(3, dtype=torch.bfloat16))
    weight.grad_dtype = torch.float32
    weight.grad = torch.full((3,), 1 + 2**-20)
    (optimizer := ours("SGD", [weight])).step()
    assert optimizer.state[weight]["momentum_buffer"].tolist() == [1 + 2**-20] * 3


def test_a_grad_scaler_unscales_float16_gradients_as_for_torchs_fused_step():
    """Unscaled in float16, these gradients would be zero."""
    weights, expected = parameters(torch.float16), parameters(torch.float16)
    expected = [torch.nn.Parameter(it.detach().double()) for it in expected]
    options = OPTIONS["AdamW"] | {"eps": 1e-12}
    optimizers = (
        ours("AdamW", weights, master_weights=True, max_grad_norm=1e-8, **options),
        torch.optim.AdamW(expected, fused=True, **options),
    )
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**32)
    scaler.scale(torch.ones(()))
    for step, overflows in enumerate([True, False, True, False, False]):
        give_gradients(weights, step)
        for weight, other in zip(weights, expected, strict=True):
            other.grad = weight.grad.double() / scaler.get_scale()
        if overflows:
            weights[2].grad[0] = torch.inf
        else:
            torch.nn.utils.clip_grad_norm_(expected, 1e-8)
            optimizers[1].step()
        scaler.step(optimizers[0])
        scaler.update()
    masters = [optimizers[0].state[weight]["master"] for weight in weights]
    torch.testing.assert_close(masters, [it.detach().float() for it in expected], rtol=0, atol=1e-6)
    assert_equal(weights, [master.half() for master in masters])
    assert scaler.get_scale() == 2.0**30 and optimizers[0].state[weights[0]]["step"] == 3


@every_class
def test_every_class_takes_scaled_float16_gradients(name):
    scaled, plain = (ours(name, parameters(torch.float16)) for _ in range(2))
    scaler = torch.amp.GradScaler("cpu", init_scale=64)
    for step in range(2):
        give_gradients(weights_of(scaled), step)
        for weight in weights_of(scaled):
            weight.grad = scaler.scale(weight.grad).half()
        scaler.step(scaled)
        scaler.update()
        assert_equal(weights_of(scaled), train(plain, [step]))
        assert_equal(*([weight.grad for weight in weights_of(it)] for it in (scaled, plain)))
