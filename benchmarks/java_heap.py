"""How the time of a Java call grows with its number of read-only tensors on the heap."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cmake
import ninja

PROGRAM = Path(__file__).with_name("heap") / "ReadOnly.java"
GENERATED = Path(__file__).parents[1] / "generated"


def seconds(toolchains: Path, counts: Sequence[int]) -> list[float]:
    """The best time of one call for each count. The counts take turns in one JVM."""
    with tempfile.TemporaryDirectory() as folder:
        tool, make = Path(cmake.CMAKE_BIN_DIR, "cmake"), Path(ninja.BIN_DIR, "ninja")
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON"]
        _run(
            tool, "-S", GENERATED, "-B", folder, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={make}", *options
        )
        _run(tool, "--build", folder)
        sources = GENERATED / "java/src/main/java"
        _run(toolchains / "bin/javac", "-sourcepath", sources, "-d", folder, PROGRAM)
        library = f"-Doptimops.library={Path(folder, 'liboptimops.so')}"
        options = ["--enable-native-access=ALL-UNNAMED", library, "-cp", folder]
        times = _run(toolchains / "bin/java", *options, PROGRAM.stem, *map(str, counts))
    return [float(line) for line in times.splitlines()]


def _run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(result.stdout + result.stderr)
    return result.stdout
