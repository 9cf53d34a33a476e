"""The runtime imports where it lies, with no generated package around it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "opgen/runtime/cuda"
NEED_NUMBA_CUDA = {"compiler", "driver", "primitives"}


@pytest.mark.parametrize(
    ("simulated", "left_out", "lowest"),
    [("0", {"simulator"}, "primitives"), ("1", NEED_NUMBA_CUDA, "simulator")],
    ids=["gpu", "simulator"],
)
def test_every_module_imports(simulated, left_out, lowest):
    names = sorted({path.stem for path in FOLDER.glob("[a-z]*.py")} - left_out)
    script = f"from opgen.runtime.cuda import lowest, {', '.join(names)}; print(lowest.__file__)"
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": simulated}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.stderr, Path(result.stdout.strip())) == ("", FOLDER / f"{lowest}.py")
