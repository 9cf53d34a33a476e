"""The examples print the weights that the Python package gives for the same steps."""

import os
import shutil
from pathlib import Path

import numpy as np

import optimops
from tests.library.support import run

from . import toolchains

ROOT = Path(__file__).parents[2]
SETTINGS = toolchains.ENVIRONMENT | {
    "JDK_JAVAC_OPTIONS": "--release 22 -Xlint:all -Werror",
    # dotnet would leave servers running.
    "MSBUILDDISABLENODEREUSE": "1",
    "UseSharedCompilation": "false",
}
NO_PACKAGES = "<configuration><packageSources><clear/></packageSources></configuration>"


def expected():
    yield "w = 0.25"  # Basics takes steps of 0.5 and 0.25 from 1.
    # Name, dtype, the multipliers of learning rate and decay, and the first step with a gradient.
    layers = [("kernel", "f4", 1, 1, 0), ("bias", "f8", 2, 0, 0), ("late", "f4", 1, 1, 90)]
    for name, dtype, lr, decay, start in layers:
        w, m, v = (np.zeros(2, dtype) for _ in range(3))
        for step in range(1, 101 - start):
            g = w - np.array([1, -2], dtype)
            optimops.adamw([w], [g], [m], [v], steps=step, lrs=0.05 * lr, wds=0.1 * decay)
        yield f"{name}: {w[0]:.4f} {w[1]:.4f} after {step} steps"
    yield "adamw: lrs[0] is -1.0, but must be at least 0.0"


def test_the_example_runs_by_its_script(language, native, tmp_path):
    for folder in ("examples", "generated"):
        shutil.copytree(ROOT / folder / language, tmp_path / folder / language)
    (tmp_path / "build").mkdir()
    shutil.copy(native["OPTIMOPS_LIBRARY"], tmp_path / "build")
    (tmp_path / "nuget.config").write_text(NO_PACKAGES)
    path = f"{toolchains.DOTNET.parent}:{toolchains.PREFIX / 'bin'}:{os.environ['PATH']}"
    environment = os.environ | SETTINGS | {"PATH": path}
    printed = run("sh", f"examples/{language}/run.sh", cwd=tmp_path, env=environment)
    assert printed.splitlines() == list(expected())
