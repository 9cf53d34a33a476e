"""Settings that could change bits are overridden, refused, or else caught by these comparisons."""

import re

import pytest

from tests.platforms import toolchains
from tests.platforms.support import Driver
from tests.platforms.toolchains import (
    AARCH64,
    CLANG,
    GCC,
    I686,
    PROGRAMS,
    WINDOWS_MINGW,
    attempt,
    run,
    tool,
)

FAST_MATH = (
    "fast-math changes result bits: build without -ffast-math, -Ofast, /fp:fast or their parts"
)
X87 = "x87 arithmetic changes result bits: build with -msse2 -mfpmath=sse, or /arch:SSE2"
EXCESS = "excess precision changes result bits: build with -fexcess-precision=fast"
CONSTANTS = "float constants change result bits: build without -fsingle-precision-constant"
CLANG_CL = "clang-19 --driver-mode=cl --target=x86_64-pc-windows-msvc"


def test_a_build_that_fuses_multiply_and_add_is_caught(built, adamw):
    driver = built(AARCH64, adamw, LAST_FLAGS="-ffp-contract=fast")
    with pytest.raises(AssertionError, match=r"adamw: weights\[\d+\] .* differs in \d+ places"):
        driver.check(adamw.small_calls)


@pytest.mark.parametrize(
    ("platform", "command"),
    [
        (AARCH64, "aarch64-linux-gnu-gcc -O2 -flto"),
        (CLANG, "clang-19 -O2 -mfma -flto -fuse-ld=lld"),
    ],
    ids=["gcc", "clang"],
)
def test_a_build_without_our_flags_gives_the_same_bits(platform, command, adamw, tmp_path):
    """Both compilers fuse by default, and with -flto they see every cast between our structs."""
    compiler, *flags = command.split()
    flags += [f"-I{adamw.generated}", f"-I{adamw.generated}/include"]
    sources = [PROGRAMS / "driver.c", *adamw.generated.glob("src/**/*.c")]
    run(tool(compiler), *flags, *sources, "-lm", "-o", tmp_path / "driver")
    Driver(platform, adamw, tmp_path / "driver", None).check(adamw.small_calls)


@pytest.mark.parametrize("platform", [I686, WINDOWS_MINGW], ids=str)
def test_a_debug_build_gives_the_same_bits_in_any_rounding_mode(platform, built, adamw):
    """Unoptimised code calls the C library's sqrt, which may compute on the x87 unit.

    Without OpenMP, the same builds also try the system's threads.
    """
    driver = built(platform, adamw, CMAKE_BUILD_TYPE="Debug", OPTIMOPS_OPENMP="OFF")
    driver.check(adamw.mode_calls, mode="up", threads=2)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("gcc -ffast-math", FAST_MATH),
        ("gcc -Ofast", FAST_MATH),
        ("gcc -ffinite-math-only", FAST_MATH),
        ("gcc -funsafe-math-optimizations", FAST_MATH),
        ("gcc -freciprocal-math", FAST_MATH),
        ("gcc -fno-signed-zeros", FAST_MATH),
        ("clang-19 -ffast-math", FAST_MATH),
        ("clang-19 -ffinite-math-only", FAST_MATH),
        (f"{CLANG_CL} /fp:fast", FAST_MATH),
        ("gcc -mfpmath=387", X87),
        ("i686-linux-gnu-gcc", X87),
        ("gcc -mfpmath=both", EXCESS),
        ("s390x-linux-gnu-gcc -std=c11", EXCESS),
        ("gcc -fsingle-precision-constant", CONSTANTS),
    ],
    ids=lambda text: text.partition(" change")[0],
)
def test_a_setting_that_would_change_bits_stops_the_compiler(command, reason, adamw, tmp_path):
    compiler, *flags = command.split()
    source = adamw.generated / "src/runtime/dtypes.c"
    result = attempt(tool(compiler), *flags, "-c", source, cwd=tmp_path)
    assert result.returncode != 0
    assert re.search(f'error.*"{re.escape(reason)}"', result.stderr), result.stderr


@pytest.mark.parametrize(
    "variable", ["PARENT_FLAGS", "CMAKE_C_FLAGS_RELEASE", "CMAKE_SHARED_LINKER_FLAGS_RELEASE"]
)
def test_cmake_refuses_ofast(variable, adamw, tmp_path):
    result = toolchains.configure(GCC, adamw.generated, tmp_path, **{variable: "-Ofast"})
    assert result.returncode != 0
    assert "-Ofast implies fast-math, which changes result bits: use -O3" in result.stderr


@pytest.mark.parametrize("platform", [GCC, CLANG], ids=str)
def test_a_parent_projects_fast_math_changes_no_bit_and_flushes_nothing(platform, built, adamw):
    driver = built(platform, adamw, PARENT_FLAGS="-ffast-math -mfma")
    assert driver.check(adamw.small_calls)["subnormals"] == ["kept"]
