"""Names and prose that mean something else in a target language."""

import inspect
import keyword
import os
import re
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml

import opgen

from .support import TENSOR, cli, write

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Werror"]
HEADERS = "complex errno inttypes math signal stdio stdlib sys/stat netdb time unistd"

KEYWORDS = "lambda from params native restrict class int double bool None new template offsetof"
MACROS = "errno stdin unix linux I NULL EOF M_PI NAN st_mtime si_int PRId64 L_tmpnam assert isnan"
LOCALS = "i size data entry lanes x_data sums value prepare steps args self fingerprint _call"
RUNTIME = "og_call og_param og_tensor og_sqrtf int64_t sqrt sqrtf sum tuple Tensor _math bind np"
FIELDS = f"{KEYWORDS} {MACROS} {LOCALS} {RUNTIME}".split()
OPERATORS = {"lambda": "lambda_", "bind": "bind_", "int": "int_", "version": "version"}
OPERATORS |= {"Tensor": "Tensor_", "_library": "_library_", "og_call": "og_call"}
DOCS = ["a */ b /* c", 'a """ b', '"""', 'say "', "C:\\users\\new", "a<b & c", "{{ x }} {% y %}"]
DOCS += ["β₂ 😀", "ends in \\", "what??/", "%s %n", "${HOME}", "#error no", "/", "*"]
MEMBERS = "4bit 8BIT 0 1e5 0x1F 1_t _ _Bool __LINE__ __cplusplus _GNU_SOURCE _Own __OWN__"
MEMBERS += " class NULL errno None true assert int8_t"
STRING = 'a*/"\\n??/β\n\u202e\x7f😀'


def in_python(name):
    return f"{name}_" if keyword.iskeyword(name) or name == "self" else name


def operator(name, kernel="x *= 2", **rest):
    tensors = {"x": {"type": "tensor<float32>", "access": "inout"}}
    return {"op": name, "tensors": tensors, "kernel": kernel, **rest}


def operators():
    picks = (f"if x == {n}: y = {in_python(name)} * x" for n, name in enumerate(FIELDS, 1))
    yield operator(
        "fields", "\n".join(["y = 0", *picks, "x = y"]), params=dict.fromkeys(FIELDS, "float")
    )
    # Each local is assigned twice, so that it also needs a numbered name.
    lines = (f"{v} = x + 1\n{v} = {v} + 1\nx = {v}" for v in map(in_python, FIELDS))
    yield operator("variables", "\n".join([*lines, "x = sqrt(x * x) + 0 * sum(x)"]))
    tensors = {name: {"type": "tensor<float32>"} for name in ("lambda", "data", "og_size", "errno")}
    tensors["from"] = {"type": "tensor<float32>", "access": "out"}
    yield operator("tensors", "from_ = lambda_ + data + og_size + errno", tensors=tensors)
    # Operators without a kernel cost almost nothing to compile.
    yield from ({"op": name} for name in OPERATORS if name != "lambda")
    yield operator("lambda", "x *= 2  # */ /* ??/ \u202e \\")
    for n, doc in enumerate(DOCS):
        yield {"op": f"doc{n}", "doc": doc, "params": {"p": {"type": "int", "doc": doc}}}
    enum = f"enum<{'|'.join(MEMBERS.split())}>"
    params = {"m": {"type": enum, "default": "8BIT"}}
    params["more"] = {"type": f"optional<tuple<{enum}>>", "default": MEMBERS.split()}
    picks = (f'if m == "{member}": x = {n}' for n, member in enumerate(MEMBERS.split()))
    yield operator("choices", "\n".join(picks), params=params)
    yield {"op": "text", "params": {"s": {"type": "string", "default": STRING}}}


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    settings = yaml.safe_dump({"library": "odd", "doc": " ".join(DOCS)})
    text = yaml.safe_dump_all(operators(), sort_keys=False)
    return write(tmp_path_factory.mktemp("specs"), library=settings, ops=text)


@pytest.fixture(scope="module")
def generated(specs):
    assert cli("generate", specs, "-o", specs / "out").exit_code == 0
    return specs / "out"


@pytest.fixture(scope="module")
def odd(specs):
    return opgen.load(specs)


def compile_c(generated, *arguments):
    command = [os.environ.get("CC", "cc"), *STRICT, f"-I{generated}/include", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("standard", ["-std=c11", "-std=gnu17"])
def test_the_c_compiles_without_warnings(generated, standard):
    sources = [generated / "src/api.c", *generated.glob("src/kernels/*.c")]
    compile_c(generated, standard, "-fsyntax-only", *sources)


def test_the_header_can_follow_system_headers_and_keeps_a_string_default(generated):
    includes = "".join(f"#include <{name}.h>\n" for name in [*HEADERS.split(), "odd"])
    Path("main.c").write_text(f"""{includes}
int main(void) {{
  odd_fields_args fields = ODD_FIELDS_ARGS_INIT;
  fields.lambda = fields.params = fields.restrict_ = fields.errno_ = fields.og_call_ = 1;
  odd_text_args text = ODD_TEXT_ARGS_INIT;
  return fputs(text.s, stdout) < 0 || fields.lambda != 1;
}}
""")
    compile_c(generated, "-D_GNU_SOURCE", "main.c", "-o", "main")
    assert subprocess.check_output(["./main"]) == STRING.encode()


def test_the_cpp_header_can_follow_system_headers(generated):
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
    Path("main.cpp").write_text(f'{includes}#include "odd.hpp"\nauto *f = &odd::int_;\n')
    compile_c(generated, "-std=c++17", "-Wshadow", "-fsyntax-only", "main.cpp")
    assert " * C:\\\\users\\\\new\n" in (generated / "include/odd.hpp").read_text("utf-8")


def test_every_enum_member_has_a_name_in_cpp_and_in_c(generated):
    in_cpp = "_4bit _8BIT _0 _1e5 _0x1F _1_t _ _Bool_ __LINE___ __cplusplus_ _GNU_SOURCE_ _Own"
    in_cpp += " __OWN__ class_ NULL_ errno_ None true_ assert int8_t_"
    checks = "".join(
        f"static_assert(int(odd::choices_m::{name}) == {n} && ODD_CHOICES_M_{m.upper()} == {n});\n"
        for n, (m, name) in enumerate(zip(MEMBERS.split(), in_cpp.split(), strict=True))
    )
    Path("main.cpp").write_text(f'#include "odd.hpp"\n{checks}')
    compile_c(generated, "-std=c++17", "-fsyntax-only", "main.cpp")


def test_every_enum_member_arrives(odd):
    x = np.zeros(1, np.float32)
    for n, member in enumerate(MEMBERS.split()):
        odd.choices(x, m=member)
        assert x.tolist() == [n]


@pytest.mark.parametrize("bound", [False, True])
def test_every_parameter_arrives(odd, bound):
    x = np.arange(1, len(FIELDS) + 1, dtype=np.float32)
    values = {in_python(name): 100 + n for n, name in enumerate(FIELDS, 1)}
    if bound:
        odd.bind.fields(x)(**values)
    else:
        odd.fields(x, **values)
    assert x.tolist() == [(100 + n) * n for n in range(1, len(FIELDS) + 1)]


def test_every_variable_keeps_its_value(odd):
    x = np.ones(3, np.float32)
    odd.variables(x)
    assert x.tolist() == [1 + 2 * len(FIELDS)] * 3


def test_every_tensor_arrives(odd):
    a, b, c, d, out = (np.full(2, 10**n, np.float32) for n in range(5))
    assert odd.tensors(lambda_=a, data=b, og_size=c, errno=d, from_=out) is out
    assert out.tolist() == [1111, 1111]


def test_operators_are_renamed_only_where_they_must_be(odd):
    x = np.ones(1, np.float32)
    odd.lambda_(x)
    assert x.tolist() == [2]
    for name in OPERATORS.keys() - {"lambda"}:
        with pytest.raises(NotImplementedError, match=f"^{name}: "):
            getattr(odd, OPERATORS[name])()


def test_python_keeps_text_as_text(odd, generated):
    for n, doc in enumerate(DOCS):
        assert getattr(odd, f"doc{n}").__doc__.splitlines()[0] == doc
        assert f"p: {doc} (int32)" in getattr(odd, f"doc{n}").__doc__
    assert odd.__doc__.split() == " ".join(DOCS).split()
    assert inspect.signature(odd.text).parameters["s"].default == STRING
    project = tomllib.loads((generated / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["description"] == " ".join(DOCS)


def test_c_keeps_text_in_comments(generated):
    header = generated / "include/odd.h"
    escaped = {"a */ b /* c": "a *\\/ b /\\* c", "what??/": "what??\\/"}
    for doc in DOCS:
        assert f"/** {escaped.get(doc, doc)} (`int32`, required) */" in header.read_text("utf-8")
    code = compile_c(generated, "-E", "-P", "-trigraphs", header)
    assert re.findall("β|users|HOME|what", code) == []


def test_names_and_defaults_cause_no_needless_imports():
    params = "params: {use_math: bool, Sequence: {type: string, default: Literal}}"
    cli("generate", write("specs", f=TENSOR + params))
    module = Path("generated/python/ops/__init__.py").read_text("utf-8")
    assert re.findall(r"^(?:from|import) (\w+)", module, re.MULTILINE) == ["__future__", "typing"]
