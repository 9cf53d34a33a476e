"""The bundled optimizers against the published algorithms."""

import numpy as np
import pytest

from opgen.kernel.order import CHUNK
from optimops import optim

from .published import Reference
from .support import SHAPES, arrays, rates

# The others are compared with their authors' packages, in the heavy tests.
PUBLISHED = [name for name in optim.__all__ if name not in ("AdamWScheduleFree", "Prodigy")]
every_optimizer = pytest.mark.parametrize("name", PUBLISHED)

DECAY = {"lr": 0.1, "weight_decay": 0.2}
VARIANTS = [
    *((name, options) for name in PUBLISHED for options in ({}, rates(name, **DECAY))),
    ("AdamW", DECAY | {"betas": (0.5, 0.6), "eps": 0.1, "amsgrad": True}),
    ("AdamW", DECAY | {"betas": (0, 0.9), "maximize": True}),
    ("Adam", DECAY | {"betas": (0.5, 0.6), "eps": 0.1, "amsgrad": True, "maximize": True}),
    ("Adam", DECAY | {"decoupled_weight_decay": True}),
    ("Adadelta", DECAY | {"rho": 0.5, "eps": 0.1, "maximize": True}),
    ("Adafactor", DECAY | {"beta2_decay": -0.3, "eps": (0.7, 2), "d": 1.1, "maximize": True}),
    ("Adagrad", DECAY | {"lr_decay": 0.3, "initial_accumulator_value": 2, "maximize": True}),
    ("Adamax", DECAY | {"betas": (0.5, 0.6), "eps": 0.1, "maximize": True}),
    ("ASGD", DECAY | {"lambd": 0.5, "alpha": 0.6, "maximize": True}),
    ("NAdam", DECAY | {"momentum_decay": 2, "decoupled_weight_decay": True, "maximize": True}),
    ("RAdam", DECAY | {"eps": 0.1, "decoupled_weight_decay": True, "maximize": True}),
    ("RMSprop", DECAY | {"alpha": 0.8, "momentum": 0.5, "centered": True, "maximize": True}),
    ("Rprop", {"lr": 0.1, "etas": (0.4, 2), "step_sizes": (0.03, 0.3), "maximize": True}),
    ("SGD", DECAY | {"momentum": 0.9, "dampening": 0.3}),
    ("SGD", DECAY | {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Lion", DECAY | {"betas": (0.5, 0.8)}),
    ("LARS", DECAY | {"momentum": 0.5, "trust_coefficient": 0.3, "eps": 0.1}),
    ("LARS", DECAY | {"adaptive": False}),
    ("LAMB", DECAY | {"betas": (0.5, 0.6), "eps": 0.1}),
    ("LAMB", DECAY | {"adaptive": False}),
]
both_precisions = pytest.mark.parametrize("dtype", ["float32", "float64"])


@both_precisions
@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_six_steps_follow_the_published_algorithm(name, options, dtype):
    shapes = [*SHAPES, (CHUNK + 3,)]
    weights = arrays(0, dtype, shapes)
    optimizer, reference = getattr(optim, name)(weights, **options), Reference(name, weights)
    for seed in range(1, 7):
        grads = arrays(seed, dtype, shapes)
        reference.step(grads, [options] * len(shapes))
        optimizer.step(grads)
        reference.assert_matches(weights)
        assert all(map(np.array_equal, grads, arrays(seed, dtype, shapes)))


@both_precisions
@every_optimizer
def test_each_weight_has_its_groups_options_as_they_are_at_that_step(name, dtype):
    weights = arrays(0, dtype)
    groups = [{"params": weight} for weight in weights]
    optimizer, reference = getattr(optim, name)(groups), Reference(name, weights)
    for step in range(1, 6):
        options = [rates(name, 0.1 * i / step, 0.4 - 0.1 * i) for i in range(5)]
        for i, group in enumerate(optimizer.param_groups):
            rate = 0.9 - 0.1 * step - 0.1 * (i % 2)
            options[i] |= {"betas": (rate, 0.9)} if "betas" in group else {}
            options[i] |= {"momentum": rate} if "momentum" in group else {}
            options[i] |= {"adaptive": i != 2} if "adaptive" in group else {}
            group.update(options[i])
        grads = arrays(step, dtype)
        grads[step - 1] = None
        reference.step(grads, options)
        optimizer.step(grads)
    reference.assert_matches(weights)


@both_precisions
@pytest.mark.parametrize("name", ["AdamW", "Adam"])
@pytest.mark.parametrize("limit", [0, 0.5, 1e3])
def test_gradients_are_clipped_by_their_norm_over_all_groups(name, limit, dtype):
    # With a small eps, Adam would hardly notice the gradients' scale.
    weights, options = (
        arrays(0, dtype),
        [rates(name, 0.1 * i, 0.1) | {"eps": 1} for i in range(1, 6)],
    )
    groups = [{"params": [weight]} | own for weight, own in zip(weights, options, strict=True)]
    optimizer, reference = (
        getattr(optim, name)(groups, max_grad_norm=limit),
        Reference(name, weights),
    )
    for seed in range(1, 4):
        grads = arrays(seed, dtype)
        grads[seed] = None
        reference.step(grads, options, limit)
        optimizer.step(grads)
    reference.assert_matches(weights)


@both_precisions
@every_optimizer
@pytest.mark.parametrize("decay", [0, 0.5])
def test_zero_weights_gradients_and_decay_give_the_finite_published_values(name, decay, dtype):
    weights = [np.full(3, value, dtype) for value in (0, 0, 2)]
    grads = [np.full(3, value, dtype) for value in (0, 3, 0)]
    options = rates(name, 0.25, decay)
    optimizer, reference = getattr(optim, name)(weights, **options), Reference(name, weights)
    for _ in range(2):
        reference.step(grads, [options] * 3)
        optimizer.step(grads)
        reference.assert_matches(weights)
    assert weights[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("AdamW", {"eps": 0}, [1.75, 3.5]),
        ("SGD", {}, [2.25, 3]),
        ("Lion", {}, [1.75, 3.5]),
        # The ratio is 2.25 * 5 / (10 + 0.5 * 5) = 0.9, on g + w / 2 = (7.5, -6).
        ("LARS", {"trust_coefficient": 2.25}, [-0.375, 6.7]),
        # The update is (1, -1) + w / 2 = (2.5, 1).
        ("LAMB", {"eps": 1e-300}, [3 - 6.25 / 7.25**0.5, 4 - 2.5 / 7.25**0.5]),
    ],
)
def test_a_first_step_worked_out_on_paper(name, options, expected):
    weight = np.array([3.0, 4.0])
    grad = np.array([0.0, 0.0] if name == "SGD" else [6.0, -8.0])
    getattr(optim, name)([weight], lr=0.5, weight_decay=0.5, **options).step([grad])
    np.testing.assert_allclose(weight, expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["AdamW", "Adam"])
def test_master_weights_keep_the_steps_that_16_bits_would_lose(name, dtype):
    (weight,) = arrays(0, dtype, [(9,)])
    optimizer = getattr(optim, name)([weight], lr=1e-5, weight_decay=0.5, master_weights=True)
    reference = Reference(name, [weight])
    for seed in range(1, 6):
        reference.step(arrays(seed, dtype, [(9,)]), [rates(name, 1e-5, 0.5)])
        optimizer.step(arrays(seed, dtype, [(9,)]))
    master = optimizer.state[0]["master"]
    reference.assert_matches([master])
    assert (master.dtype, weight.tobytes()) == ("float32", master.astype(dtype).tobytes())


def test_steps_without_master_weights_are_not_undone_when_they_come_back():
    weight = np.ones(1, np.float32)
    optimizer = optim.AdamW([weight], lr=0.125, betas=(0, 0), eps=0, weight_decay=0)
    for master_weights in (True, False, False, True):
        optimizer.param_groups[0]["master_weights"] = master_weights
        optimizer.step([np.ones(1, np.float32)])
    assert weight.item() == 0.5
