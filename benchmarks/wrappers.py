"""Builds and runs the C# and Java programs.

Those in step/ take AdamW steps through their wrapper and from C. Both kinds of step run in one
process, on the same memory and through the same shared library.
"""

import contextlib
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cmake
import ninja

from . import worker
from .workloads import Shapes

SOURCES = Path(__file__).with_name("step")
_DOTNET_SETTINGS = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}


@contextlib.contextmanager
def adamw(
    platform: str, toolchains: Path, shapes: Shapes, threads: int
) -> Iterator[Callable[[str], str]]:
    """Takes a step, from C if asked "c", and answers with the platform's version."""
    folder = Path(_native_build().name)
    program = (
        _dotnet(toolchains, folder)
        if platform == ".NET"
        else _java(toolchains, folder, SOURCES / "Step.java")
    )
    command = [*program, folder / "libfrom_c.so", *(",".join(map(str, it)) for it in shapes)]
    environment = {"OMP_NUM_THREADS": str(threads), **_library_setting(folder)}
    with worker.started(f"the {platform} worker", list(map(str, command)), environment) as ask:
        yield ask


def java_heap(toolchains: Path, counts: Sequence[int]) -> list[float]:
    """The best time of a call on each count of read-only heap tensors. They take turns in a JVM."""
    folder = Path(_native_build().name)
    program = _java(toolchains, folder, SOURCES.with_name("heap") / "ReadOnly.java")
    times = _run(*program, *map(str, counts), **_library_setting(folder))
    return [float(line) for line in times.splitlines()]


@functools.cache
def _native_build() -> tempfile.TemporaryDirectory[str]:
    """Holds the shared libraries, until the process ends."""
    folder = tempfile.TemporaryDirectory()
    tool, make = Path(cmake.CMAKE_BIN_DIR, "cmake"), Path(ninja.BIN_DIR, "ninja")
    options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={make}", "-DCMAKE_BUILD_TYPE=Release"]
    _run(tool, "-S", SOURCES, "-B", folder.name, *options)
    _run(tool, "--build", folder.name)
    return folder


def _library_setting(folder: Path) -> dict[str, str]:
    return {"OPTIMOPS_LIBRARY": str(folder / "liboptimops.so")}


def _dotnet(toolchains: Path, folder: Path) -> list[str | Path]:
    dotnet = toolchains / "lib/dotnet/dotnet"
    options = ["-c", "Release", "--disable-build-servers"]
    _run(dotnet, "build", SOURCES, "--artifacts-path", folder, "--source", folder, *options)
    return [dotnet, folder / "bin/Step/release/Step.dll"]


def _java(toolchains: Path, folder: Path, source: Path) -> list[str | Path]:
    library = SOURCES.parents[1] / "generated/java/src/main/java"
    _run(toolchains / "bin/javac", "-sourcepath", library, "-d", folder, source)
    java = toolchains / "bin/java"
    return [java, "--enable-native-access=ALL-UNNAMED", "-cp", folder, source.stem]


def _run(*command: str | Path, **settings: str) -> str:
    environment = os.environ | _DOTNET_SETTINGS | settings
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if result.returncode:
        raise SystemExit(result.stdout + result.stderr)
    return result.stdout
