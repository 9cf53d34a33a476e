"""The `opgen` command."""

import json
import tomllib
from pathlib import Path

import pytest

from opgen.cli import main
from opgen.types.registry import LANGUAGES

from .support import ROOT, SCALE, cli, files_in, outcome, python, write

SCALE_TEXT = "scale(\n  inout x: tensor<float32>,\n  by: float = 2.0,  # at least 0.0\n)\n"


def test_generate_reads_specs_and_writes_generated_by_default():
    write("specs", scale=SCALE)
    result = outcome("generate")
    files = files_in("generated")
    assert result == (0, f"generated: wrote {len(files)} files\n", "")
    expected = {"CMakeLists.txt", "pyproject.toml", "include/ops.h", "python/ops/__init__.py"}
    assert expected <= files.keys()


def test_a_target_brings_only_what_it_builds_on():
    write("specs", scale=SCALE)
    cli("generate", "-o", "c", "--target", "c")
    cli("generate", "-o", "python", "--target", "python")
    assert sorted(path.name for path in Path("c").iterdir()) == [
        ".opgen-manifest",
        "CMakeLists.txt",
        "include",
        "src",
    ]
    assert {"src/api.c", "python/ops/__init__.py"} <= files_in("python").keys()


def test_check_takes_a_folder_or_one_file():
    write("specs", scale=SCALE, other="op: other", library="library: mine")
    assert outcome("check") == (0, "mine: 2 operators, no errors\n", "")
    assert outcome("check", "specs/scale.yaml") == (0, "mine: 1 operator, no errors\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check nowhere", "nowhere: no such file or folder; name the folder that holds the specs"),
        ("check empty", "empty: no operators found; specs are *.yaml or *.yml files"),
        ("dump scael", "no operator 'scael' in ops; did you mean 'scale'?"),
        ("types long", "type 'long' has no portable width; write int32 or int64"),
        ("generate -o specs/scale.yaml", "specs/scale.yaml/.opgen-manifest: Not a directory"),
    ],
)
def test_a_failure_is_one_line_and_status_1(arguments, message):
    write("specs", scale=SCALE)
    write("empty", blank="# Nothing yet.\n---\n")
    assert outcome(*arguments.split()) == (1, "", f"opgen: error: {message}\n")


def test_dump_prints_the_named_operators():
    write("specs", scale=SCALE, other="op: other")
    assert outcome("dump", "scale") == (0, SCALE_TEXT, "")
    assert outcome("dump") == (0, f"other(\n)\n\n{SCALE_TEXT}", "")


def test_dump_as_a_language():
    write("specs", scale=SCALE)
    assert cli("dump", "--format", "python").stdout == (
        "def scale(\n    x: Tensor,\n    *,\n    by: float = 2.0,\n) -> None: ...\n"
    )
    assert cli("dump", "--format", "c").stdout == (
        "typedef struct {\n  uint64_t fingerprint;\n  ops_tensor x;\n  float by;\n"
        "} ops_scale_args;\nint32_t ops_scale(const ops_scale_args *args);\n"
    )


def test_dump_as_json_gives_canonical_types():
    params = "{a: {type: tuple of <float32>, default: [0.1, .inf]}, b: index}"
    write("lib", f=f"op: f\ntensors: {{x: tensor<half>}}\nparams: {params}")
    document = json.loads(cli("dump", "--specs", "lib", "--format", "json").stdout)
    (op,) = document.pop("ops")
    assert document == {"format": 1, "library": "ops", "version": "0.1.0"}
    fields = [(field["name"], field["type"]) for field in op["tensors"] + op["params"]]
    assert fields == [("x", "tensor<float16>"), ("a", "tuple<float>"), ("b", "int64")]
    assert (op["name"], op["params"][0]["default"]) == ("f", [0.1, "inf"])


def test_dump_falls_back_to_the_bundled_library_and_says_so():
    status, stdout, stderr = outcome("dump", "adamw", "--format", "json")
    assert (status, json.loads(stdout)["library"]) == (0, "optimops")
    assert stderr == "opgen: there is no ./specs, so this is the bundled library\n"


def test_types_shows_one_type_in_every_language():
    rows = dict(line.split(None, 1) for line in cli("types", "tuple of <int>").stdout.splitlines())
    assert list(rows) == ["canonical", *LANGUAGES]
    names = [rows[key] for key in ("canonical", "c", "python")]
    assert names == ["tuple<int32>", "ops_tuple_int32", "Sequence[int]"]


def test_types_lists_every_kind():
    lines = cli("types").stdout.splitlines()
    assert lines[0].split() == ["canonical", *LANGUAGES]
    assert lines[1].split()[:3] == ["bool", "int32_t", "bool"]
    assert lines[-1] == (
        "dtypes: float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 bool block8 ublock8"
    )


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_help(command):
    assert f"\n  {command} " in cli("--help").stdout
    assert cli(command, "-h").stdout.startswith(f"Usage: opgen {command} [OPTIONS]")


@pytest.mark.parametrize("command", main.commands)
def test_every_command_is_in_the_manual(command):
    assert f"| `opgen {command}" in (ROOT / "docs/cli.md").read_text("utf-8")


def test_an_unknown_target_is_a_usage_error():
    status, _, stderr = outcome("generate", "--target", "cobol")
    assert status == 2
    assert "'cobol' is not one of 'c'" in stderr


def test_python_m_opgen_gives_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert python("-m", "opgen", "--version") == (0, f"opgen {version}\n", "")


def test_output_is_utf_8_in_any_locale():
    write("specs", scale=SCALE)
    _, stdout, _ = python("-m", "opgen", "dump", "--format", "json", PYTHONIOENCODING="ascii")
    assert json.loads(stdout)["ops"][0]["doc"] == "Multiplies by β."
