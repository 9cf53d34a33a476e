"""Whatever state the cache is in, a kernel is the one that its source compiles to."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from optimops._library import OPERATORS
from optimops._runtime.cuda import compiler
from optimops._runtime.cuda.interfaces import Program
from optimops._runtime.cuda.programs import programs_of

BINARY = compiler.Binary("symbol", "ptx", b"cubin", "report")


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Asks for a kernel, and says how often it was compiled for that."""
    made = []
    monkeypatch.setenv("OPGEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "compile_program", lambda *_: made.append(1) or BINARY)
    (tmp_path / "kernel.py").touch()

    def ask(program=None):
        made.clear()
        program = program or Program("name", [tmp_path / "kernel.py"], 1, None)
        assert compiler.cached_binary(program, (9, 0)) == BINARY
        return len(made)

    return ask


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.replace("Y3ViaW4=", "Y3ViaW8="),  # "cubin" becomes "cubio".
        lambda text: text.replace("symbol", "cymbal"),
        lambda text: json.dumps([None] * len(json.loads(text))),
        lambda text: "0",
    ],
)
def test_a_damaged_entry_is_compiled_again(compilations, tmp_path, damage):
    compilations()
    (path,) = tmp_path.glob("cuda/*")
    path.write_text(damage(path.read_text()))
    assert [compilations(), compilations()] == [1, 0]


def test_an_unwritable_folder_only_costs_time(compilations, tmp_path):
    (tmp_path / "cuda").touch()
    assert [compilations(), compilations()] == [1, 1]


def test_an_entry_that_cannot_be_replaced_leaves_no_other_file(compilations, tmp_path):
    compilations()
    (path,) = tmp_path.glob("cuda/*")
    path.unlink()
    path.mkdir()
    assert (compilations(), list(tmp_path.glob("cuda/*"))) == (1, [path])


@pytest.mark.parametrize("name", ["multi_sum_sq_kernel.py", "functions.py"])
def test_a_change_to_any_generated_source_compiles_again(compilations, tmp_path, name):
    real = programs_of(OPERATORS["multi_sum_sq"]).results
    program = replace(real, sources=[Path(shutil.copy(it, tmp_path)) for it in real.sources])
    assert [compilations(program), compilations(program)] == [1, 0]
    (tmp_path / name).write_text("# Changed.")
    assert compilations(program) == 1


def test_a_deleted_source_only_costs_time(compilations, tmp_path):
    (tmp_path / "kernel.py").unlink()
    assert compilations() == 1
