"""The examples print the weights that the Python package gives for the same steps."""

from pathlib import Path

import numpy as np

import optimops

from . import toolchains

ROOT = Path(__file__).parents[2]


def expected():
    # Name, dtype, the multipliers of learning rate and decay, and the first step with a gradient.
    layers = [("kernel", "f4", 1, 1, 0), ("bias", "f8", 2, 0, 0), ("late", "f4", 1, 1, 90)]
    for name, dtype, lr, decay, start in layers:
        w, m, v = (np.zeros(2, dtype) for _ in range(3))
        for step in range(1, 101 - start):
            g = w - np.array([1, -2], dtype)
            optimops.adamw([w], [g], [m], [v], steps=step, lrs=0.05 * lr, wds=0.1 * decay)
        yield f"{name}: {w[0]:.4f} {w[1]:.4f} after {step} steps"
    yield "adamw: lrs[0] is -1.0, but must be at least 0.0"


def test_the_csharp_example(native, tmp_path):
    program = toolchains.build_project(ROOT / "examples/csharp/Solver.csproj", tmp_path)
    assert program.run(**native) == list(expected())


def test_the_java_example(native, tmp_path):
    program = toolchains.build_java(
        [ROOT / "examples/java/Solver.java"], [ROOT / "generated"], tmp_path
    )
    assert program.run("Solver", **native) == list(expected())
