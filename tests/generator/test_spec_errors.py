"""Every mistake in a spec is reported with its place."""

import pickle
import sys
from pathlib import Path

import pytest

import opgen

from .support import SCALE, assert_refused, cli, files_in, headlines, problems, read, write

P = "op: f\nparams:\n  p: "
T = "op: f\ntensors:\n  t: "
IN_P, IN_T = " in parameter 'p' of 'f'", " in tensor 't' of 'f'"


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("▸doc: x", "missing key 'op'"),
        ("op: ▸2fast", "invalid name '2fast'"),
        ("op: ▸_Reserved", "invalid name '_Reserved'"),
        ("▸- op: f", "expected a mapping, found a list"),
        ("op: f\n▸parms: {}", "unknown key 'parms' in 'f'"),
        ("op: f\nparams: ▸[a]", "expected a mapping, found a list in 'f'"),
        ("op: f\ndoc: ▸[a]", "expected text, found a list in 'f'"),
        ('op: f\ndoc: ▸"C:\\bin"', "control character U+0008 in text in 'f'"),
        ("op: f\ndoc: a▸: b", "invalid YAML: mapping values are not allowed here"),
        ("op: f\ndoc: ▸*a", "unknown alias '*a'"),
        ("op: f\ndoc: ▸!!str a", "YAML tag 'tag:yaml.org,2002:str' is not supported"),
        ("op: f\ndtypes: ▸{T: float32}", "unused dtype 'T' in 'f'"),
        ("op: f\ndtypes: {T: [▸float23]}", "unknown dtype 'float23' in 'f'"),
        ("op: f\ndtypes: {T: ▸[]}", "empty list of dtypes in 'f'"),
        ("op: f\ndtypes: {▸half: half}", "dtype variable 'half' is named like a type in 'f'"),
        (
            "op: f\ndtypes: [{T: half}, ▸{S: half}]",
            "every dtype combination must name the same variables in 'f'",
        ),
        ("op: f\nparams:\n  ▸p: {default: 1}", "missing key 'type'" + IN_P),
        (P + "▸tensor", "tensor is a tensor type" + IN_P),
        (P + "{type: int, ▸access: out}", "unknown key 'access'" + IN_P),
        (P + "{type: string, min: ▸0}", "'min' needs numbers, not string" + IN_P),
        (P + "{type: int, min: 1, below: ▸1}", "no value satisfies both 'min' and 'below'" + IN_P),
        (P + "{type: int, above: 0, default: ▸0}", "the default must be above its 'above'" + IN_P),
        (P + "{type: int, length: ▸2}", "'length' needs a tuple or shape, not int32" + IN_P),
        (P + "{type: shape, length: ▸0}", "expected a count from 1 to 1024, found 0" + IN_P),
        (
            P + "{type: shape, length: 3, default: ▸[1, 2]}",
            "the default has 2 values, not 3" + IN_P,
        ),
        (T + "▸float", "float is not a tensor type" + IN_T),
        (T + "{type: tensor, access: ▸rw}", "unknown access 'rw'" + IN_T),
        (
            "op: f\ntensors:\n  ▸t: {type: tensor, access: out, like: u}",
            "'t' is like 'u', which is not a required input tensor in 'f'",
        ),
        (
            T + "list<tensor>\nparams:\n  p: {type: tuple<int>, each: q, default: ▸[1]}",
            "the default of a per-entry tuple is a list" + IN_P,
        ),
    ],
)
def test_mistakes(marked, message):
    assert_refused(marked, message)


@pytest.mark.parametrize(
    ("marked", "message", "first"),
    [
        ("op: f\ndoc: a\n▸doc: b", "duplicate key 'doc'", "2:1"),
        ("op: f\nparams:\n  p: int\n  ▸p: int", "duplicate key 'p'", "3:3"),
        ("op: f\n---\nop: ▸f", "duplicate operator 'f'", "1:5"),
    ],
)
def test_a_duplicate_gives_both_places(marked, message, first):
    assert_refused(marked, message, f"the first is at specs/f.yaml:{first}")


# With parameters before it, the parameter's index is past the last tensor's.
@pytest.mark.parametrize("before", ["", "a: int, b: int, "])
@pytest.mark.parametrize(
    "rest", ["", "kernel: p = p + 1", "require: [p > 0]", "differentiable: true", "optimizer: F"]
)
def test_a_tensor_and_a_parameter_cannot_share_a_name(before, rest):
    tensor = "{type: tensor<float32>, access: inout}"
    marked = f"op: f\ntensors: {{p: {tensor}}}\nparams: {{{before}▸p: int}}\n{rest}"
    assert_refused(marked, "duplicate field 'p' in 'f'", "the first is at specs/f.yaml:2:11")


def test_a_duplicate_operator_in_another_file_gives_both_files():
    assert list(map(str, problems("op: f", g="\nop: f"))) == [
        "specs/g.yaml:2:5: error: duplicate operator 'f'\n"
        "  op: f\n"
        "      ^\n"
        "  hint: the first is at specs/f.yaml:1:5"
    ]


def test_a_stray_comma_hints_at_quoting():
    hint = "a comma ends a value inside {...}: put text that holds one in quotes"
    assert_refused(P + "{type: int, doc: One, ▸two}", "unknown key 'two'" + IN_P, hint)


@pytest.mark.parametrize("text", ["op:\xa0f", "op: f\nparams:\n\xa0\xa0p: int"])
def test_a_no_break_space_is_named(text):
    hint = "this line has U+00A0 in place of a space: type a plain one"
    assert [problem.hint for problem in problems(text)] == [hint]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_control_character_is_placed_in_characters(encoding):
    data = "doc: ééééééééééé\r\nop: é\x07".encode(encoding)
    assert headlines(data) == ["specs/f.yaml:2:6: error: control character U+0007"]


def test_a_legacy_encoding_is_refused_at_its_first_odd_byte():
    data = "op: f\ndoc: β caf".encode() + b"\xe9."
    assert headlines(data) == ["specs/f.yaml:2:11: error: byte 0xE9 is not valid UTF-8"]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        (
            "op: f\nparams:\n  lambda: int\n  ▸lambda_: int",
            "field 'lambda_' of 'f' and field 'lambda' of 'f' are both 'lambda_' in Python",
        ),
        (
            "op: f\nparams:\n  errno: int\n  ▸errno_: int",
            "field 'errno_' of 'f' and field 'errno' of 'f' are both 'errno_' in C",
        ),
        (
            "op: F\n---\nop: ▸f",
            "operator 'f' and operator 'F' are both 'f' as a file name on Windows or macOS",
        ),
        (
            "op: ▸aux",
            "operator 'aux' and a device are both 'aux' as a file name on Windows or macOS",
        ),
        (
            "op: f\n---\nop: ▸f_args",
            "operator 'f_args' and operator 'f' are both 'ops_f_args' in C",
        ),
        (
            "op: f\nparams:\n  ▸ops_shape: int\n  s: shape",
            "field 'ops_shape' of 'f' and a type are both 'ops_shape' in C",
        ),
        (
            "op: f\nparams:\n  ▸p: enum<a|A>",
            "member 'A' of field 'p' of 'f' and member 'a' of field 'p' of 'f' "
            "are both 'OPS_F_P_A' in C",
        ),
    ],
)
def test_names_that_collide_after_renaming(marked, message):
    assert_refused(marked, message)


@pytest.mark.parametrize(
    ("name", "other", "where"),
    [
        ("numpy", "another package", "in Python"),
        ("pickle", "another package", "in Python"),
        ("stdint", "the runtime or the system", "in C"),
        ("og", "the runtime or the system", "in C"),
        ("fp", "the runtime or the system", "in C"),
        ("m", "the runtime or the system", "in C"),
        ("all", "the runtime or the system", "in C"),
        ("con", "a device", "as a file name on Windows or macOS"),
    ],
)
def test_library_names_that_could_not_be_built_or_imported(name, other, where):
    assert headlines("op: f", library=f"library: {name}") == [
        f"specs/library.yaml:1:10: error: the library and {other} are both '{name}' {where}"
    ]


def test_no_standard_module_can_name_a_library():
    for name in sorted(sys.stdlib_module_names):
        found = problems("op: f", library=f"library: {name}")
        assert [str(problem.span) for problem in found] == ["specs/library.yaml:1:10"], name


def test_one_run_reports_everything_and_writes_nothing():
    write(
        "specs",
        a="op: a\nparams:\n  lrs: {type: tuple<flaot>}\n  n: long\n",
        b="op: b\ntensors: {x: tensor<U>}\nkernel: |\n  x = = 1\n",
        c=SCALE.replace("x *= by", "x *= bye"),
        library="version: one",
    )
    result = cli("generate")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.splitlines()[:4] == [
        "specs/a.yaml:3:21: error: unknown type 'flaot' in parameter 'lrs' of 'a'",
        "    lrs: {type: tuple<flaot>}",
        "                      ^~~~~",
        "  hint: did you mean 'float'?",
    ]
    assert [line for line in result.stderr.splitlines()[4:] if not line.startswith(" ")] == [
        "specs/a.yaml:4:6: error: type 'long' has no portable width in parameter 'n' of 'a'",
        "specs/b.yaml:2:21: error: unknown dtype 'U' in tensor 'x' of 'b'",
        "specs/b.yaml:4:7: error: syntax error: invalid syntax in kernel of 'b'",
        "specs/c.yaml:8:8: error: unknown name 'bye' in kernel of 'scale'",
        "specs/library.yaml:1:10: error: invalid version 'one'",
        "6 errors",
    ]
    assert not Path("generated").exists()


def test_an_error_leaves_earlier_output_alone():
    write("specs", scale=SCALE)
    cli("generate")
    before = files_in("generated")
    write("specs", scale=SCALE.replace("default: 2", "default: 3"), bad="op: 1")
    assert cli("generate").exit_code == 1
    assert files_in("generated") == before


def test_the_error_can_cross_to_another_process():
    with pytest.raises(opgen.SpecError) as caught:
        read("op: 1")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
