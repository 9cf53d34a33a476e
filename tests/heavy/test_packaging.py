"""Every way of installing gives a working package, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("quick_builds")

ROOT = Path(__file__).parents[2]
SPEC = """\
op: scale
tensors: {x: {type: tensor<float32>, access: inout}}
params: {by: {type: float, default: 3}}
kernel: x *= by
"""
USE_OPTIMOPS = """
import sys, ml_dtypes, numpy, opgen, optimops
assert all(module.__file__.startswith(sys.prefix) for module in (opgen, optimops))
w, g = numpy.ones(2, ml_dtypes.bfloat16), numpy.ones(2, ml_dtypes.bfloat16)
optimops.multi_sgd_update([w], [g], lrs=0.25, wds=0.0)
print(w.tolist())
"""
USE_OPS = """
import importlib.util, numpy, ops
x = numpy.ones(2, "float32")
ops.scale(x)
print(x.tolist(), importlib.util.find_spec("opgen"))
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PIP_COMPILE"] = "0"  # Also for the pip that fills a build's own environment.
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def new_environment(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    return folder / "bin"


def pip(scripts, *arguments):
    run(sys.executable, "-m", "pip", "--python", scripts / "python", *arguments, cwd=scripts)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository that holds the tracked files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """One environment for all three forms, so that the dependencies are installed once."""
    return new_environment(tmp_path_factory.mktemp("opgen") / "venv")


# pip installs the other two forms by building a wheel.
WHEEL = pytest.param("wheel", marks=pytest.mark.exhaustive)


@pytest.mark.parametrize("form", [WHEEL, "sdist", "git"])
def test_opgen_and_optimops_work_once_installed(form, repository, scripts, tmp_path):
    source = f"git+{repository.as_uri()}"
    if form != "git":
        run(sys.executable, "-m", "build", f"--{form}", "-o", "dist", repository, cwd=tmp_path)
        (source,) = (tmp_path / "dist").iterdir()
    pip(scripts, "uninstall", "--yes", "opgen")
    pip(scripts, "install", source)

    assert run(scripts / "python", "-c", USE_OPTIMOPS, cwd=tmp_path) == "[0.75, 0.75]\n"
    assert run(scripts / "opgen", "dump", "adamw", cwd=tmp_path).startswith("adamw(\n")
    run(scripts / "opgen", "generate", ROOT / "specs", "-o", "out", cwd=tmp_path)
    # The checkout's generator agrees with every byte, so no template was left out of the package.
    check = ["generate", "specs", "-o", tmp_path / "out", "--check"]
    run(sys.executable, "-m", "opgen", *check, cwd=ROOT)


def test_a_generated_folder_installs_without_opgen(tmp_path):
    (tmp_path / "scale.yaml").write_text(SPEC)
    (tmp_path / ".gitignore").write_text("*\n")
    folder = tmp_path / "généré ici"
    run(sys.executable, "-m", "opgen", "generate", tmp_path / "scale.yaml", "-o", folder, cwd=ROOT)
    scripts = new_environment(tmp_path / "venv")
    pip(scripts, "install", folder)
    shutil.rmtree(folder)
    assert run(scripts / "python", "-c", USE_OPS, cwd=tmp_path) == "[3.0, 3.0] None\n"
