"""Every float32 input of every function, and the coefficients' script: `make test-functions`."""

import subprocess
import sys

from tests.functions.support import BOUNDS, ROOT, documented
from tests.library.support import CC, run

FLAGS = "-std=c11 -O3 -march=native -fopenmp -ffp-contract=off -fno-math-errno -fno-trapping-math"


def test_the_script_gives_the_coefficients():
    written = (ROOT / "opgen/kernel/functions/coefficients.py").read_text("utf-8")
    assert run(sys.executable, ROOT / "tools/coefficients.py") == written


def test_the_worst_errors_are_within_bounds_and_are_the_manuals(tmp_path):
    source, program = ROOT / "tests/functions/every_float.c", tmp_path / "every_float"
    run(*CC, *FLAGS.split(), f"-I{ROOT / 'generated/src'}", source, "-o", program, "-lm")
    lines = subprocess.check_output([program], text=True).splitlines()
    worst, stated = {name: float(ulps) for name, ulps in map(str.split, lines)}, documented()
    assert worst.keys() == BOUNDS.keys()
    for name, ulps in worst.items():
        assert stated[name] - 0.01 < ulps <= stated[name] <= BOUNDS[name], worst
