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


def descent(w, g, weight_decay=0, maximize=False):
    return (-g if maximize else g) + weight_decay * w


def decayed(w, g, lr, weight_decay=0, decoupled_weight_decay=False, maximize=False):
    """The weight and the gradient, with the decay in one of them."""
    if decoupled_weight_decay:
        return w - lr * weight_decay * w, descent(w, g, 0, maximize)
    return w, descent(w, g, weight_decay, maximize)


def adam(w, g, s, t, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, amsgrad=False, **options):
    return adamw(*decayed(w, g, lr, **options), s, t, lr, betas, eps, 0, amsgrad)


def adadelta(w, g, s, t, lr=1, rho=0.9, eps=1e-6, **options):
    g = descent(w, g, **options)
    s["v"] = rho * s.get("v", 0) + (1 - rho) * g**2
    delta = np.sqrt((s.get("u", 0) + eps) / (s["v"] + eps)) * g
    s["u"] = rho * s.get("u", 0) + (1 - rho) * delta**2
    return w - lr * delta


def adafactor(
    w, g, s, t, lr=1e-2, beta2_decay=-0.8, eps=(1e-9, 1e-3), d=1, weight_decay=0, maximize=False
):
    if not w.size:
        return w
    beta = 1 - t**beta2_decay
    if w.ndim < 2:
        v = s["v"] = beta * s.get("v", 0) + (1 - beta) * g**2
    else:
        for key, axis in (("r", -1), ("c", -2)):
            s[key] = beta * s.get(key, 0) + (1 - beta) * np.mean(g**2, axis, keepdims=True)
        v = s["r"] @ s["c"] / np.maximum(s["r"].mean(-2, keepdims=True), eps[0])
    u = (-g if maximize else g) / np.maximum(np.sqrt(v), eps[0])
    rate = max(eps[1], norm(w) / w.size**0.5) * min(lr, t**-0.5)
    return w * (1 - lr * weight_decay) - rate * u / max(1, norm(u) / u.size**0.5 / d)


def adagrad(w, g, s, t, lr=1e-2, lr_decay=0, initial_accumulator_value=0, eps=1e-10, **options):
    g = descent(w, g, **options)
    s["v"] = s.get("v", initial_accumulator_value) + g**2
    return w - lr / (1 + (t - 1) * lr_decay) * g / (np.sqrt(s["v"]) + eps)


def adamax(w, g, s, t, lr=2e-3, betas=(0.9, 0.999), eps=1e-8, **options):
    g = descent(w, g, **options)
    m, _ = moments(g, s, t, betas)
    s["u"] = np.maximum(betas[1] * s.get("u", 0), np.abs(g) + eps)
    return w - lr * m / s["u"]


def asgd(w, g, s, t, lr=1e-2, lambd=1e-4, alpha=0.75, **options):
    eta, s["eta"] = s.get("eta", lr), lr * (1 + lambd * lr * t) ** -alpha
    return w - eta * (descent(w, g, **options) + lambd * w)


def nadam(w, g, s, t, lr=2e-3, betas=(0.9, 0.999), eps=1e-8, momentum_decay=4e-3, **options):
    w, g = decayed(w, g, lr, **options)
    _, v = moments(g, s, t, betas)
    mu, following = (betas[0] * (1 - 0.96 ** (i * momentum_decay) / 2) for i in (t, t + 1))
    s["p"] = s.get("p", 1) * mu
    m = following * s["m"] / (1 - s["p"] * following) + (1 - mu) * g / (1 - s["p"])
    return w - lr * m / (np.sqrt(v) + eps)


def radam(w, g, s, t, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, **options):
    w, g = decayed(w, g, lr, **options)
    m, _ = moments(g, s, t, betas)
    limit = 2 / (1 - betas[1]) - 1
    rho = limit - 2 * t * betas[1] ** t / (1 - betas[1] ** t)
    if rho <= 5:
        return w - lr * m
    r = np.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    return w - lr * r * m * np.sqrt(1 - betas[1] ** t) / (np.sqrt(s["v"]) + eps)


def rmsprop(w, g, s, t, lr=1e-2, alpha=0.99, eps=1e-8, momentum=0, centered=False, **options):
    g = descent(w, g, **options)
    moments(g, s, t, (alpha, alpha))
    s["b"] = momentum * s.get("b", 0) + g / (np.sqrt(s["v"] - centered * s["m"] ** 2) + eps)
    return w - lr * s["b"]


def rprop(w, g, s, t, lr=1e-2, etas=(0.5, 1.2), step_sizes=(1e-6, 50), maximize=False):
    now, before = np.sign(-g if maximize else g), s.get("sign", 0)
    factor = np.select([now * before < 0, now * before > 0], etas, 1)
    s["size"] = np.clip(s.get("size", lr) * factor, *step_sizes)
    s["sign"] = np.where(now * before < 0, 0, now)
    return w - s["size"] * s["sign"]


def sgd(
    w, g, s, t, lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False, maximize=False
):
    g = descent(w, g, weight_decay, maximize)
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
