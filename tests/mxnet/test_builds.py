"""MXNet's specs in CMake and make."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.generator.support import ROOT, write
from tests.library.support import run
from tests.mxnet.support import libmxnet

PROJECT = "cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\n"
EXAMPLES = ROOT / "examples/mxnet"
HEADER = Path("cpp-package/include/mxnet-cpp/op.h")


@pytest.fixture(autouse=True)
def source_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    HEADER.parent.mkdir(parents=True)
    write("cpp-package/specs", f="op: f\n", library="library: mxnet\nimplementation: mxnet\n")


def functions():
    return set(re.findall(r"inline Symbol (\w+)", HEADER.read_text()))


def assert_header_follows_specs(*build):
    run(*build)
    assert functions() == {"f"}
    os.utime(HEADER, (0, 0))  # The clock may not tick before the next write.
    write("cpp-package/specs", g="op: g\n")
    run(*build)
    assert functions() == {"f", "g"}


def test_the_manuals_commands_make_way_for_op_h():
    shutil.rmtree("cpp-package/specs")
    Path("lib").symlink_to(Path(libmxnet()).parent)
    HEADER.write_text("// From OpWrapperGenerator.py\n")
    run("sh", EXAMPLES / "move_over.sh")
    run("make", "-f", EXAMPLES / "op_h.mk", f"CPP_PACKAGE_OP_H_FILE={HEADER}")
    assert {"Convolution", "multi_sgd_update"} <= functions()
    assert HEADER.with_name(".gitignore").read_text() == ".opgen-manifest\n"


def test_the_manuals_cmake_rule_writes_op_h():
    header = f"set(CPP_PACKAGE_OP_H_HEADER {HEADER.absolute()})\n"
    Path("cpp-package/CMakeLists.txt").write_text(
        f"{PROJECT}{header}include({EXAMPLES}/op_h.cmake)"
    )
    run("cmake", "-S", "cpp-package", "-B", "build")
    assert_header_follows_specs("cmake", "--build", "build")


def test_the_manuals_make_rule_writes_op_h():
    Path("Makefile").write_text(f"CPP_PACKAGE_OP_H_FILE = {HEADER}\ninclude {EXAMPLES}/op_h.mk")
    assert_header_follows_specs("make")


def test_opgen_generate_says_why_it_does_not_apply():
    call = "find_package(opgen REQUIRED)\nopgen_generate(SPECS specs OUTPUT_DIRECTORY out)\n"
    Path("cpp-package/CMakeLists.txt").write_text(PROJECT + call)
    command = ["cmake", "-S", "cpp-package", "-B", "build", f"-Dopgen_DIR={ROOT}/templates/cmake"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith(
        "opgen: error: target 'c' does not apply to 'mxnet': MXNet implements its operators"
    )
    assert not Path("build/out").exists()
