"""examples/transformer.py, run briefly."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import opgen
import optimops
from tests.library.support import run

EXAMPLE = Path(__file__).parents[2] / "examples/transformer.py"


@pytest.mark.usefixtures("quick_builds")
@pytest.mark.parametrize("options", [[], pytest.param(["--compile"], marks=pytest.mark.exhaustive)])
def test_both_runs_learn_alike_and_both_curves_are_drawn(tmp_path, options):
    output = run(sys.executable, EXAMPLE, "--steps", "60", *options, cwd=tmp_path)
    *table, last = output.splitlines()
    steps, ours, torchs = np.loadtxt(table[1:], unpack=True)
    assert steps.tolist() == [1, 51, 60]
    np.testing.assert_allclose(ours, torchs, rtol=1e-3)
    assert ours[-1] < ours[0] / 2

    assert last == f"The curves are in {Path('build/transformer.png')}"
    pixels = imread(tmp_path / "build/transformer.png")[..., :3]
    for colour in ("navy", "tab:orange"):
        columns = np.isclose(pixels, to_rgb(colour), atol=0.1).all(axis=2).any(axis=0)
        assert columns.mean() > 0.5, colour


@pytest.mark.usefixtures("quick_builds")
def test_the_model_compiles_to_one_graph_and_learns_the_same():
    train = runpy.run_path(str(EXAMPLE))["train"]
    ours = opgen.load(EXAMPLE.with_name("layers")).torch, optimops.torch.AdamW
    np.testing.assert_allclose(train(*ours, 8, "aot_eager"), train(*ours, 8), rtol=1e-5)
