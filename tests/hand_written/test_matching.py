"""How the files in impl/ are matched up with operators, and refused when they no longer fit."""

import codecs
import re
import shutil
from pathlib import Path

import pytest

import opgen
from opgen.commands.pipeline import generate_files, read_specs
from tests.generator.support import SCALE, cli, files_in, headlines, problems, read, write
from tests.hand_written.support import MINE

SPEC = """\
op: f
dtypes: {T: [float32]}
tensors:
  x: {type: tensor<T>, rank: 2}
  y: {type: tensor<T>, access: out, like: x}
params:
  mode: {type: enum<a|b>, default: a, doc: How.}
  by: {type: float, min: 0}
"""
FUNCTION = "int32_t ops_f_impl(const ops_f_args *args) { return 0; }\n"
LAUNCHER = "def f(stream, x, y, mode, by): pass\n"


def put(name, text):
    path = Path("specs/impl", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def stub():
    write("specs", f=SPEC)
    assert cli("stub", "f").exit_code == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("type: float", "type: double"),
        ("a|b", "b|a"),
        ("[float32]", "[float32, float64]"),
        ("rank: 2", "rank: 3"),
        ("rank: 2", "rank: 2, strided: true"),
        (", like: x", ""),
        ("rank: 2", "rank: 2, access: inout"),
    ],
)
def test_a_changed_signature_is_refused_by_name_until_the_stamp_is_renewed(old, new):
    stub()
    changed = SPEC.replace(old, new)
    message = "error: the signature of 'f' has changed since this was written"
    c, python = Path("specs/impl/f.c"), Path("specs/impl/f_cuda.py")
    assert headlines(changed) == [f"{c}:1:36: {message}", f"{python}:1:35: {message}"]
    renewed = problems(changed)[0].hint.split()[-2]
    for path in (c, python):
        path.write_text(re.sub(r"signature \w+", f"signature {renewed}", path.read_text()))
    assert read(changed).hand_written.c == {"f": "f.c"}


def test_docs_defaults_and_bounds_may_change_freely():
    stub()
    changed = SPEC.replace("default: a, doc: How.", "default: b").replace("min: 0", "min: 1")
    assert read(changed).hand_written.cuda == {"f": "f_cuda.py"}


def test_code_for_a_renamed_operator_is_refused():
    stub()
    message = "error: there is no operator 'f' to implement"
    assert [line.partition(" ")[2] for line in headlines(SPEC.replace("op: f", "op: g"))] == [
        message,
        message,
    ]


@pytest.mark.parametrize(
    "parameters",
    [
        "stream, x, y, mode",
        "stream, x, y, mode, by, more",
        "x, y, mode, by",
        "*, stream, x, y, mode, by",
        "stream, x, /, y, mode, by",
    ],
)
def test_a_launcher_must_take_the_fields_even_without_a_stamp(parameters):
    path = put("any.py", f"def f({parameters}): pass")
    assert headlines(SPEC) == [f"{path}:1:5: error: this function does not take the fields of 'f'"]
    assert problems(SPEC)[0].hint == "it must take a stream, then x, y, mode, by"


@pytest.mark.parametrize(
    ("name", "old", "new", "column", "function"),
    [
        ("f.c", "ops_f_impl", "ops_f", 23, "ops_f_impl"),
        ("f_cuda.py", "def f(", "def run(", 22, "f"),
    ],
)
def test_a_stamp_whose_function_is_misnamed_is_refused(name, old, new, column, function):
    stub()
    path = put(name, Path("specs/impl", name).read_text().replace(old, new))
    message = f"this was written for 'f', but no function '{function}' is defined"
    assert headlines(SPEC) == [f"{path}:1:{column}: error: {message}"]


def test_code_that_has_the_librarys_old_name_is_refused():
    path = put("f.c", FUNCTION)
    message = "this function is not named for the library 'mine'"
    assert headlines(SPEC, library="library: mine") == [f"{path}:1:9: error: {message}"]
    assert problems(SPEC)[0].hint == "replace ops_ with mine_ throughout, in capitals too"


def test_a_function_named_for_another_library_may_be_wrapped():
    put("a.c", FUNCTION.replace("ops_", "theirs_"))
    put("b.c", FUNCTION)
    assert read(SPEC).hand_written.c == {"f": "b.c"}


def test_a_function_without_a_return_does_not_compile():
    write("specs", f=SPEC)
    put("f.c", '#include "ops_impl.h"\n' + FUNCTION.replace("return 0;", ""))
    with pytest.raises(opgen.OpgenError, match=r"\nimpl/f\.c:2:\d+: error: .*return-type"):
        opgen.load("specs")


def test_a_cpp_function_of_another_type_is_named_by_load():
    write("specs", f=SPEC)
    put("f.cpp", '#include "ops_impl.h"\n' + FUNCTION.replace("const ", ""))
    with pytest.raises(opgen.OpgenError, match=r"(?s)^could not (import|build) ops: ?.*ops_f_impl"):
        opgen.load("specs")


def test_the_compiler_names_the_authors_file_and_line():
    write("specs", f=SPEC)
    put("f.c", '#include "ops_impl.h"\n' + FUNCTION.replace("return 0", "return args->gone"))
    with pytest.raises(opgen.OpgenError, match=r"\nimpl/f\.c:2:\d+: error: .*gone"):
        opgen.load("specs")


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("int32_t\nops_f_impl (\n  const ops_f_args *a)\n{ }", True),
        ("int32_t ops_f_impl(const ops_f_args *a __attribute__((unused))) { }", True),
        ('extern "C" auto ops_f_impl(const ops_f_args *) noexcept -> std::int32_t { }', True),
        (f"char quote = '\"'; /* \" \n {FUNCTION} */", False),
        (f"// {FUNCTION}", False),
        ("int32_t ops_f_impl(const ops_f_args *);\nvoid g() { if (ops_f_impl(0)) { } }", False),
        ("static int ops_helper_impl(void) { }", False),
        ("static int fast_f_impl(const ops_f_args *a) { }", False),
    ],
)
def test_only_a_definition_counts(code, found):
    put("any.cpp", code)
    assert read(SPEC).hand_written.c == ({"f": "any.cpp"} if found else {})


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("b.c", FUNCTION, f":1:13: error: 'f' is already implemented in {Path('specs/impl/a.c')}"),
        ("b.c", FUNCTION.replace("_f_", "_scale_"), ":1:13: error: 'scale' has a kernel too"),
        ("b.c", FUNCTION.encode("utf-16"), ":1:1: error: not UTF-8"),
        ("b.cu", FUNCTION, ":1:1: error: CUDA C++ is not supported"),
        ("b.py", "\nx = (", ":2:5: error: syntax error: '(' was never closed"),
        ("my-f.py", LAUNCHER, ":1:5: error: 'my-f.py' cannot be imported"),
        ("v1.2/f.py", LAUNCHER, ":1:5: error: 'v1.2/f.py' cannot be imported"),
    ],
)
def test_a_file_that_cannot_be_used_is_an_error(name, text, error):
    put("a.c", FUNCTION)
    path = put(name, text)
    assert headlines(SPEC, scale=SCALE) == [f"{path}{error}"]


def test_one_spec_file_ignores_its_neighbours_code():
    stub()
    write("specs", g="op: g")
    assert read_specs(Path("specs/g.yaml")).hand_written.files == {}
    assert list(read_specs(Path("specs/f.yaml")).hand_written.files) == ["f.c", "f_cuda.py"]


def test_a_byte_order_mark_crlf_and_editors_litter_change_nothing():
    shutil.copytree(MINE, "specs", ignore=shutil.ignore_patterns("__pycache__"))
    for name, data in files_in("specs/impl").items():
        put(name, codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"))
    for name in (".#plain.c", "plain.c~", "__pycache__/x.py"):
        put(name, b"\xff")
    assert generate_files(read_specs(Path("specs"))) == generate_files(read_specs(MINE))
