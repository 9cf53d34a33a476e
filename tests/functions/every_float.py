"""Every float32 input of every function, and the coefficients' script: `make test-functions`."""

import subprocess
import sys

from tests.functions.support import BOUNDS, ROOT, documented
from tests.functions.test_accuracy import worst_error
from tests.library.support import CC, run

FLAGS = "-std=c11 -O3 -march=native -fopenmp -ffp-contract=off -fno-math-errno -fno-trapping-math"


def test_the_script_gives_the_coefficients():
    written = (ROOT / "opgen/kernel/functions/coefficients.py").read_text("utf-8")
    assert run(sys.executable, ROOT / "tools/coefficients.py") == written


def test_the_worst_errors_are_within_bounds_and_are_the_manuals(tmp_path):
    source, program = ROOT / "tests/functions/every_float.c", tmp_path / "every_float"
    run(*CC, *FLAGS.split(), f"-I{ROOT / 'generated/src'}", source, "-o", program, "-lm")
    lines = subprocess.check_output([program], text=True).splitlines()
    assert_as_documented("float32", {name: float(ulps) for name, ulps in map(str.split, lines)})


def test_the_worst_errors_of_a_large_float64_sample_are_the_manuals():
    assert_as_documented("float64", {name: worst_error(name, "float64", 4000) for name in BOUNDS})


def assert_as_documented(dtype, worst):
    stated = documented(dtype)
    assert worst.keys() == BOUNDS.keys()
    for name, ulps in worst.items():
        assert stated[name] - 0.01 < ulps <= stated[name] <= BOUNDS[name], worst
