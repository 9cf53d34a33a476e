"""What importing a generated package needs, and what it refuses."""

import shutil
from pathlib import Path

import pytest

from tests.library.support import PROBE, edited, generate, run_python

IMPORT = """
    try:
        import probe
    except ImportError as error:
        print(error)
"""
REBUILD = "build it with 'pip install' of the generated folder, or however it was installed"


def package_of(specs, tmp_path):
    return generate(specs, tmp_path.resolve() / "generated", "python") / "python" / "probe"


def test_importing_and_calling_need_only_numpy():
    script = """
        import sys
        import numpy as np
        before = set(sys.modules)
        import optimops
        print(optimops.multi_sum_sq([np.ones(3)]).item())
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(loaded - sys.stdlib_module_names - {"numpy"}))
    """
    assert run_python(script).splitlines() == ["3.0", "optimops"]


@pytest.mark.parametrize(
    ("old", "new", "differing"),
    [
        ("low + 2 * high", "low + 3 * high", "echo"),
        ("type: int32, default", "type: int64, default", "echo"),
        ("rank: 2", "rank: 3", "unwritten"),
        ("above: 0", "min: 0", "unwritten"),
        ("op: echo", "op: repeat", "repeat, echo"),
    ],
    ids=["kernel", "type", "rank", "bound", "name"],
)
def test_a_native_library_from_other_specs_is_refused(probe, tmp_path, old, new, differing):
    package = package_of(edited(PROBE, tmp_path / "specs", old, new), tmp_path)
    (built,) = Path(probe.__file__).parent.glob("_native.*")
    native = shutil.copy(built, package)
    assert run_python(IMPORT, cwd=package.parent) == (
        f"probe: {native} was built from other sources than the Python beside it "
        f"(they differ in {differing}); {REBUILD}\n"
    )


def test_a_package_that_was_never_built_says_so(tmp_path):
    package = package_of(PROBE, tmp_path)
    expected = f"probe: no native library in {package}; {REBUILD}\n"
    assert run_python(IMPORT, cwd=package.parent) == expected
