"""A library with C, C++ and CUDA code of its own goes wherever a generated one does."""

import shutil
from pathlib import Path

import cmake
import pytest

from tests.hand_written.support import MINE
from tests.heavy.test_packaging import new_environment, pip
from tests.library.support import build_with_cmake, generate, run

pytestmark = pytest.mark.usefixtures("quick_builds")

USE = """
import importlib.util, numpy, mine
print(mine.negate(numpy.float32([[1, 2]])).tolist())
print(bool(importlib.util.find_spec("mine._impl.text.reason")), importlib.util.find_spec("opgen"))
try:
    mine.throw(what="bad_alloc")
except MemoryError as error:
    print(error)
"""
MAIN = """
#include <stdio.h>
#include "mine.h"
int main(void) {
  mine_throw_args args = MINE_THROW_ARGS_INIT;
  args.what = MINE_THROW_WHAT_BAD_ALLOC;
  if (mine_throw(&args) == MINE_OUT_OF_MEMORY) puts(mine_last_error());
}
"""


def test_pip_installs_it(tmp_path):
    folder = generate(MINE, tmp_path / "out", "cuda")
    scripts = new_environment(tmp_path / "venv")
    pip(scripts, "install", folder)
    shutil.rmtree(folder)
    printed = run(scripts / "python", "-I", "-c", USE)
    assert printed == "[[-1.0, -2.0]]\nTrue None\nthrow: out of memory\n"


@pytest.mark.parametrize("line", ["add_subdirectory(mine)", "find_package(mine REQUIRED)"])
def test_a_project_in_c_alone_links_it(line, tmp_path):
    folder, debug = generate(MINE, tmp_path / "mine"), "-DCMAKE_BUILD_TYPE=Debug"
    if "find_package" in line:
        built = build_with_cmake(folder, tmp_path / "built", debug)
        run(Path(cmake.CMAKE_BIN_DIR, "cmake"), "--install", built, "--prefix", tmp_path / "prefix")
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "CMakeLists.txt").write_text(
        f"""
        cmake_minimum_required(VERSION 3.21)
        project(user LANGUAGES C)
        {line}
        add_executable(main main.c)
        target_link_libraries(main PRIVATE mine::mine)
        """
    )
    prefix = f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}"
    build = build_with_cmake(tmp_path, tmp_path / "build", debug, prefix)
    assert run(build / "main") == "throw: out of memory\n"
