"""Differentiable operators from one line, evaluated with NumPy and never compiled."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from opgen.commands.pipeline import read_specs
from opgen.kernel.evaluate import evaluate

LAYERS = Path(__file__).parents[2] / "examples/layers"
AGREE = "gradients agree with finite differences"
PARAMS = {"k": {"type": "double", "min": 0.5, "max": 2}, "p": {"type": "int", "min": -3, "max": 4}}
PARAMS |= {"flag": "bool"}


def spec(kernel, params=None, **shapes):
    """`y` and `z` are outputs, and `b` is optional."""
    tensors = {
        name: {"type": "optional<tensor<float64>>" if name == "b" else "tensor<float64>"}
        | ({} if shape is None else {"shape": [*shape]})
        | ({"access": "out"} if name in "yz" else {})
        for name, shape in shapes.items()
    }
    return {
        "op": "f",
        "tensors": tensors,
        "params": params,
        "kernel": kernel,
        "differentiable": True,
    }


def differentiable(kernel, params=None, **shapes):
    """The operator and its backward one."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "f.yaml")
        path.write_text(yaml.safe_dump(spec(kernel, params, **shapes), sort_keys=False))
        return read_specs(path).operators


def gradients(backward, **arguments):
    """By name, that of each input."""
    arrays = {name: np.asarray(it, np.float64) for name, it in arguments.items()}
    inputs = [name for name in arrays if f"grad_{name}" in backward.positions]
    found = {name: np.full_like(arrays[name], 99) for name in inputs}
    evaluate(backward, arrays | {f"grad_{name}": it for name, it in found.items()})
    return found
