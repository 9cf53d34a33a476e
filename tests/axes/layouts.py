"""Copies of an array with other strides."""

import numpy as np


def every_other(values):
    return np.repeat(values[..., None], 2, -1)[..., 0]


def backwards(values):
    return np.flip(np.flip(values).copy()) if values.ndim else values


def transposed(values):
    return values.T.copy().T


def expanded(values):
    """Its first row again and again, with strides of 0. Only an input can be like that."""
    return np.broadcast_to(values[(slice(1),) * (values.ndim - 1)], values.shape)
