"""The algorithms as they are usually written, for one float64 weight at step `t`.

Each returns the new weight, and keeps what it must remember in `s`.
"""

import numpy as np


def norm(x):
    return np.sqrt(np.sum(np.square(x)))


def moments(g, s, t, betas):
    s["m"] = betas[0] * s.get("m", 0) + (1 - betas[0]) * g
    s["v"] = betas[1] * s.get("v", 0) + (1 - betas[1]) * g**2
    return s["m"] / (1 - betas[0] ** t), s["v"] / (1 - betas[1] ** t)


def adamw(
    w,
    g,
    s,
    t,
    lr=1e-3,
    betas=(0.9, 0.999),
    eps=1e-8,
    weight_decay=0.01,
    amsgrad=False,
    maximize=False,
):
    m, v = moments(-g if maximize else g, s, t, betas)
    if amsgrad:
        s["largest"] = np.maximum(s.get("largest", 0), s["v"])
        v = s["largest"] / (1 - betas[1] ** t)
    return w - lr * (m / (np.sqrt(v) + eps) + weight_decay * w)


def adam(w, g, s, t, weight_decay=0, decoupled_weight_decay=False, maximize=False, **options):
    g = -g if maximize else g
    if decoupled_weight_decay:
        return adamw(w, g, s, t, weight_decay=weight_decay, **options)
    return adamw(w, g + weight_decay * w, s, t, weight_decay=0, **options)


def sgd(
    w, g, s, t, lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False, maximize=False
):
    g = (-g if maximize else g) + weight_decay * w
    if momentum:
        s["b"] = momentum * s["b"] + (1 - dampening) * g if t > 1 else g
        g = g + momentum * s["b"] if nesterov else s["b"]
    return w - lr * g


def lion(w, g, s, t, lr=1e-4, betas=(0.9, 0.99), weight_decay=0):
    c = betas[0] * s.get("m", 0) + (1 - betas[0]) * g
    s["m"] = betas[1] * s.get("m", 0) + (1 - betas[1]) * g
    return w - lr * (np.sign(c) + weight_decay * w)


def lars(
    w, g, s, t, lr=1, momentum=0.9, weight_decay=0, trust_coefficient=1e-3, eps=0, adaptive=True
):
    local = 1
    if adaptive and norm(w) and norm(g):
        local = trust_coefficient * norm(w) / (norm(g) + weight_decay * norm(w) + eps)
    s["v"] = momentum * s.get("v", 0) + lr * local * (g + weight_decay * w)
    return w - s["v"]


def lamb(w, g, s, t, lr=1e-3, betas=(0.9, 0.999), eps=1e-6, weight_decay=0.01, adaptive=True):
    m, v = moments(g, s, t, betas)
    u = m / (np.sqrt(v) + eps) + weight_decay * w
    ratio = norm(w) / norm(u) if adaptive and norm(w) and norm(u) else 1
    return w - lr * ratio * u


class Reference:
    def __init__(self, name, weights):
        self.update = globals()[name.lower()]
        self.weights = [weight.astype("float64") for weight in weights]
        self.states, self.counts = [{} for _ in weights], [0] * len(weights)

    def step(self, grads, options, max_grad_norm=None):
        """`options` has a dict for each weight."""
        grads = {i: grad.astype("float64") for i, grad in enumerate(grads) if grad is not None}
        if max_grad_norm is not None:
            length = norm([norm(grad) for grad in grads.values()])
            grads = {i: g * min(1, max_grad_norm / (length + 1e-6)) for i, g in grads.items()}
        for i, grad in grads.items():
            self.counts[i] += 1
            arguments = self.weights[i], grad, self.states[i], self.counts[i]
            self.weights[i] = self.update(*arguments, **options[i])

    def assert_matches(self, weights):
        for weight, expected in zip(weights, self.weights, strict=True):
            tolerance = 16 * np.finfo(weight.dtype).eps
            np.testing.assert_allclose(weight, expected, tolerance, tolerance, equal_nan=False)
