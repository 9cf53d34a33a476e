"""Packages that are missing, or that do not go together, are named with what to install."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from optimops._runtime.cuda.requirements import REQUIREMENTS

ROOT = Path(__file__).parents[2]
CALL = """
import optimops
class Array:
    __cuda_array_interface__ = {"data": (4096, False), "shape": (1,), "typestr": "<f4"}
optimops.multi_sum_sq([Array()], out=Array())
"""


def failure_of(source):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", source]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    return result.stderr.rpartition("\nTraceback")[2]


@pytest.mark.parametrize(
    ("prelude", "cause"),
    [
        ("import sys; sys.modules['numba'] = None", "import of numba halted"),
        ("import sys; sys.modules['numba_cuda'] = None", "import of numba_cuda halted"),
        ("import numba_cuda; numba_cuda.__version__ = '0.22.2'", "is at version 0.22.2"),
        ("from cuda import bindings; bindings.__version__ = '13.0.3'", "13.0.3"),
    ],
)
def test_a_wrong_set_of_packages_says_what_to_install(prelude, cause):
    advice, _, found = failure_of(prelude + CALL).partition("\nWhat went wrong: ")
    assert "ImportError: optimops: CUDA tensors need numba-cuda" in advice
    assert 'Run: pip install "numba-cuda[cu13]>=0.30.4,<0.31" "cuda-core[' in advice
    assert cause in found


def test_a_missing_driver_is_named():
    message = "RuntimeError: optimops: CUDA tensors need a GPU and NVIDIA's driver"
    assert message in failure_of(CALL)


@pytest.mark.parametrize("folder", [ROOT, ROOT / "generated"], ids=["opgen", "generated"])
def test_the_advice_is_the_cuda_extra(folder):
    project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
    extra = set(project["optional-dependencies"]["cuda"])
    assert extra <= set(REQUIREMENTS) <= extra | set(project["dependencies"])
