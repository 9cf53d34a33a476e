"""A read or write that fails is reported with its path."""

import subprocess
import sys
from pathlib import Path

import pytest

from .support import SCALE, TENSOR, cli, files_in, outcome, python, write

FULL_DISK = """
import resource, sys
from opgen.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
main(sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        ("generate -o new", "new/.opgen-manifest"),
        ("generate --depfile rules.d", "rules.d"),
        ("init lib", "lib/README.md"),
        ("stub f --specs bare", "bare/impl/f.c"),
    ],
)
def test_a_failed_write_is_named_and_leaves_no_file(arguments, path):
    write("bare", f=TENSOR)
    cli("generate", write("specs", scale=SCALE), "--depfile", "rules.d")
    before = files_in(".")
    result = python("-c", FULL_DISK, *arguments.split(), PYTHONDONTWRITEBYTECODE="1")
    assert result == (1, "", f"opgen: error: {path}: File too large\n")
    assert files_in(".") == before


def test_a_failed_print_is_named():
    with open("/dev/full", "wb") as full:
        command = [sys.executable, "-m", "opgen", "schema"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.stderr.startswith("opgen: error: standard output: No space left on device\n")


@pytest.mark.parametrize("file", ["generated/CMakeLists.txt", "specs/other.yaml", "specs/impl/f.c"])
def test_a_failed_read_is_named(file):
    write("specs", scale=SCALE)
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).symlink_to("/proc/self/mem")  # It opens, but address 0 cannot be read.
    status, _, stderr = outcome("generate")
    assert (status, stderr) == (1, f"opgen: error: {file}: Input/output error\n")
