"""A release's specs are accepted, and keep their signatures and their bits."""

import importlib.util
import re
import sys

import pytest

import optimops
from tests.generator.support import cli

from . import operators
from .programs import CMAKE, build, run
from .releases import LIBRARIES, ROOT, every_release, fingerprints, read

every_library = pytest.mark.parametrize("library", LIBRARIES)


def opgen(*arguments):
    """What a command that must succeed prints."""
    result = cli(*map(str, arguments))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def generated(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    for library, specs in LIBRARIES.items():
        opgen("generate", release / specs, "-o", folder / library)
    return folder


@pytest.fixture(scope="module")
def kernels(release, generated):
    """The package of the release's test kernels. `opgen.load` would take long to optimize them."""
    source, name = generated / "kernels", f"kernels_of_{release.name}"
    options = "-DKERNELS_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"
    built = build(source, source / "build", *options)
    run(CMAKE, "--install", built, "--prefix", source / "python")
    spec = importlib.util.spec_from_file_location(name, source / "python/kernels/__init__.py")
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


@every_release
def test_no_change_to_the_bundled_specs_is_breaking(release):
    opgen("diff", release / "specs", ROOT / "specs")  # It exits with 1 if one is.


@every_release
@every_library
def test_the_specs_have_the_same_signatures(release, library):
    dump = opgen("dump", "--specs", release / LIBRARIES[library])
    # Every kernel is bit-exact, so none has the label that some had in the first release.
    label = "  not bit-exact: uses the platform's maths library\n"
    # Optimizers take more dtypes of gradients than they did, and say so.
    dump = re.sub(r"  # \w+ may have another dtype than the weights: .*\n", "", dump)
    assert dump == read(release / library / "dump.txt").replace(label, "")


@every_release
@every_library
def test_the_specs_have_the_same_fingerprints(release, library, generated):
    recorded = read(release / library / "fingerprints.json")
    assert len(recorded) == len(read(release / library / "dump.json")["ops"])
    assert fingerprints(generated / library / f"include/{library}.h") == recorded


@every_release
def test_the_bundled_operators_give_the_same_bits(release):
    assert_same_bits(optimops, release / "optimops")


@every_release
def test_the_test_kernels_give_the_same_bits(release, kernels):
    assert_same_bits(kernels, release / "kernels")


def assert_same_bits(package, recorded):
    exact = [op for op in read(recorded / "dump.json")["ops"] if op["bit_exact"]]
    found = {op["name"]: operators.digests(package, op) for op in exact}
    assert found == read(recorded / "bits.json")
