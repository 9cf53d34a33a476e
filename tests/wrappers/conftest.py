"""One program per language holds all the tests' code, since a build takes seconds."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from opgen.commands import output
from opgen.commands.pipeline import generate_files, read_specs
from tests import cases
from tests.echo.support import CALLERS, ECHO
from tests.library.support import build_with_cmake

from . import awkward, same_bits, toolchains

HERE = Path(__file__).parent
SPECS = {
    "optimops": cases.BUNDLED,
    "kernels": cases.KERNELS,
    "echo": ECHO,
    "edges": HERE / "edges",
}


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """Each library's generated folder."""
    folders = {}
    odd = awkward.write_specs(tmp_path_factory.mktemp("specs"))
    for name, specs in (SPECS | {"environment": odd}).items():
        folders[name] = tmp_path_factory.mktemp(name)
        files = generate_files(read_specs(specs), ["csharp", "java"])
        output.apply(output.compare(folders[name], files))
    return folders


@pytest.fixture(scope="session")
def native(generated):
    """The variables that name each library's file. Debug builds are quick, with the same bits."""
    options = ["-DBUILD_SHARED_LIBS=ON", "-DCMAKE_BUILD_TYPE=Debug"]
    builds = {
        it: build_with_cmake(generated[it], generated[it] / "build", *options) for it in SPECS
    }
    return {f"{name.upper()}_LIBRARY": build / f"lib{name}.so" for name, build in builds.items()}


@pytest.fixture(scope="session")
def calls():
    return {name: same_bits.Calls(read_specs(SPECS[name])) for name in ("optimops", "kernels")}


@pytest.fixture(scope="session")
def programs(generated, calls, tmp_path_factory):
    def build(language, suffix, folder):
        for name, it in calls.items():
            (folder / f"SameBits_{name}{suffix}").write_text(getattr(it, language)())
        places = (folder, CALLERS, HERE / "programs")
        sources = [source for place in places for source in place.glob(f"*{suffix}")]
        return getattr(toolchains, f"build_{language}")(sources, generated.values(), folder)

    with ThreadPoolExecutor() as pool:
        builds = {
            language: pool.submit(build, language, suffix, tmp_path_factory.mktemp(language))
            for language, suffix in {"csharp": ".cs", "java": ".java"}.items()
        }
    return builds


@pytest.fixture(scope="session", params=["csharp", "java"])
def language(request):
    return request.param


@pytest.fixture(scope="session")
def program(programs, language):
    return programs[language].result()
