"""The same runs with `optimops.torch`. torch holds the tensors, and computes nothing."""

import warnings
from contextlib import contextmanager

import numpy as np
import torch

from .training import Training, weights_of

DISTRIBUTED_RUN = "adamw"


class TorchTraining(Training):
    classes = "torch"

    def tensor(self, array):
        if not array.ndim:
            return torch.tensor(array)
        values = torch.from_numpy(array.view(np.uint8)).view(getattr(torch, array.dtype.name))
        return torch.nn.Parameter(values.clone())

    def array(self, tensor):
        if not torch.is_tensor(tensor):
            return tensor
        dtype = str(tensor.dtype).removeprefix("torch.")
        return tensor.detach().view(torch.uint8).numpy().view(dtype)

    def step(self, optimizer, grads):
        for weight, grad in zip(weights_of(optimizer), grads, strict=True):
            weight.grad = None if grad is None else grad.detach()
        optimizer.step()
        optimizer.zero_grad()

    def states(self, optimizer):
        return [optimizer.state[weight] for weight in weights_of(optimizer)]


def model_of(optimizer):
    return torch.nn.ParameterList(weights_of(optimizer))


@contextmanager
def one_process():
    """torch.distributed.checkpoint works without a process group, but warns of it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        yield
