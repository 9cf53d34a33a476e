"""A release's examples, unchanged, build against today's wrappers and print what they printed."""

from tests.released.programs import lay_out
from tests.released.releases import ROOT, every_release, read

from . import toolchains

pytestmark = every_release


def test_the_csharp_example(release, native, tmp_path):
    examples = lay_out(release, ROOT / "generated", tmp_path)
    program = toolchains.build_project(examples / "csharp/Solver.csproj", tmp_path / "build")
    assert program.run(**native) == read(release / "output/csharp.txt").splitlines()


def test_the_java_example(release, native, tmp_path):
    source = release / "examples/java/Solver.java"
    program = toolchains.build_java([source], [ROOT / "generated"], tmp_path)
    assert program.run("Solver", **native) == read(release / "output/java.txt").splitlines()
