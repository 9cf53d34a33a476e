"""The modules that are generated for a user's optimizers, under ruff and mypy."""

import sys

from tests.generator.support import ROOT
from tests.library.support import generate, run
from tests.optimizers.support import SPECS


def test_awkward_optimizers_give_modules_that_pass_ruff_and_mypy(tmp_path):
    folder = generate(SPECS, tmp_path / "generated", "cuda") / "python"
    modules = ["mine/optim.py", "mine/torch.py"]
    config = ["--config", ROOT / "pyproject.toml"]
    run(sys.executable, "-m", "ruff", "check", "--no-cache", *config, *modules, cwd=folder)
    cache = ["--cache-dir", ROOT / ".mypy_cache"]  # `make lint` has checked torch's types there.
    output = run(sys.executable, "-m", "mypy", *config, *cache, *modules, cwd=folder)
    assert output == "Success: no issues found in 2 source files\n"
