"""Lion, LAMB and LARS as a careful user would write them with torch: in place where possible."""

from typing import Any

import torch

from .workloads import Tensors

LR, DECAY, TRUST = 1e-3, 0.01, 0.1


class Peer:
    def __init__(self, weights: Tensors) -> None:
        self.weights, self.count = weights, 0
        self.first, self.second = ([torch.zeros_like(w) for w in weights] for _ in range(2))

    @torch.no_grad()
    def step(self) -> None:
        self.count += 1
        self.update([weight.grad for weight in self.weights])

    def update(self, grads: list[Any]) -> None:
        raise NotImplementedError


def _lion(weights: Tensors, grads: Tensors, exp_avgs: Tensors) -> None:
    for weight, grad, exp_avg in zip(weights, grads, exp_avgs, strict=True):
        weight.mul_(1 - LR * DECAY).sub_(exp_avg.lerp(grad, 1 - 0.9).sign_(), alpha=LR)
        exp_avg.lerp_(grad, 1 - 0.99)


class CompiledLion(Peer):
    def __init__(self, weights: Tensors) -> None:
        super().__init__(weights)
        self._compiled = torch.compile(_lion, fullgraph=True, dynamic=False)

    def update(self, grads: Tensors) -> None:
        self._compiled(self.weights, grads, self.first)


def _norms(tensors: Tensors) -> torch.Tensor:
    return torch.stack(torch._foreach_norm(tensors))


class ForeachLamb(Peer):
    def update(self, grads: Tensors) -> None:
        torch._foreach_lerp_(self.first, grads, 1 - 0.9)
        torch._foreach_mul_(self.second, 0.999)
        torch._foreach_addcmul_(self.second, grads, grads, 1 - 0.999)
        # The corrections are folded into scalars, and one temporary serves as all three.
        unbias1, root2 = 1 / (1 - 0.9**self.count), (1 - 0.999**self.count) ** 0.5
        updates = torch._foreach_sqrt(self.second)
        torch._foreach_add_(updates, 1e-6 * root2)
        torch._foreach_reciprocal_(updates)
        torch._foreach_mul_(updates, self.first)
        torch._foreach_add_(updates, self.weights, alpha=DECAY / (unbias1 * root2))
        ours, theirs = _norms(self.weights), _norms(list(updates))
        trusts = torch.where((ours > 0) & (theirs > 0), ours / theirs, unbias1 * root2)
        torch._foreach_mul_(updates, (-LR * trusts).tolist())
        torch._foreach_add_(self.weights, updates)


class ForeachLars(Peer):
    def update(self, grads: Tensors) -> None:
        ours, theirs = _norms(self.weights), _norms(grads)
        trusts = torch.where((ours > 0) & (theirs > 0), TRUST * ours / (theirs + DECAY * ours), 1)
        updates = torch._foreach_add(grads, self.weights, alpha=DECAY)
        torch._foreach_mul_(updates, (LR * trusts).tolist())
        torch._foreach_mul_(self.first, 0.9)
        torch._foreach_add_(self.first, updates)
        torch._foreach_sub_(self.weights, self.first)
