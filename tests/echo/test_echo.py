"""Every type arrives intact from every language, under a locale with a decimal comma."""

import re
import sys

import pytest

from opgen.commands.pipeline import read_specs
from opgen.types.registry import DTYPES, SCALARS
from tests.echo.support import CALLERS, ECHO, EXPECTED
from tests.library.support import CC, build_with_cmake, generate, run, with_decimal_comma

pytestmark = pytest.mark.usefixtures("quick_builds")

STRICT = "-Wall -Wextra -Wconversion -Wshadow -Wpedantic -Werror -fsanitize=address,undefined"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return with_decimal_comma(tmp_path_factory.mktemp("locale"))


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = generate(ECHO, tmp_path_factory.mktemp("echo"), "cpp")
    build = build_with_cmake(
        folder,
        folder / "build",
        *("-DCMAKE_BUILD_TYPE=Debug", "-DECHO_OPENMP=OFF", f"-DCMAKE_C_FLAGS={STRICT}"),
    )
    linking = [f"-I{folder}/include", f"-L{build}", "-lecho", "-lm"]
    return [*STRICT.split(), "-fno-sanitize-recover", *linking]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_from_python(device, environment):
    simulated = environment | {"NUMBA_ENABLE_CUDASIM": "1"}
    printed = run(sys.executable, CALLERS / "calls.py", device, env=simulated, encoding="utf-8")
    assert printed.splitlines() == EXPECTED


@pytest.mark.parametrize(
    ("source", "compiler"), [("calls.c", [*CC, "-std=c11"]), ("calls.cpp", ["c++", "-std=c++17"])]
)
def test_from_a_compiled_program(source, compiler, flags, environment, tmp_path):
    run(*compiler, CALLERS / source, *flags, "-o", tmp_path / "calls")
    assert run(tmp_path / "calls", env=environment, encoding="utf-8").splitlines() == EXPECTED


def test_no_row_of_the_registry_is_left_out():
    taken = {str(field.type) for op in read_specs(ECHO).operators for field in op.fields}
    for form in ("{}", "tuple<{}>", "optional<{}>"):
        assert {form.format(name) for name in (*SCALARS, "shape", "enum<red|green|no>")} <= taken
    assert set(re.findall(r"(\w+)\[", "\n".join(EXPECTED))) == set(DTYPES)
