"""`opgen stub`."""

import ast
import os
import shutil
from pathlib import Path

import pytest
import yaml

import opgen
from opgen.commands.pipeline import read_specs
from tests.echo.support import ECHO
from tests.generator.support import SCALE, TENSOR, cli, files_in, write
from tests.generator.test_awkward_text import DOCS, FIELDS, STRING
from tests.library.support import CC, generate, ones, refused, run, run_python

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Wpedantic", "-Werror"]
DOC = "\n".join(DOCS)
# What the stubs themselves would like to call things.
OWN = "cuda stream blocks THREADS MODE_MEMBERS fields_kernel echo_impl_data echo_impl_fail _x"


def awkward_operators():
    params = dict.fromkeys([*FIELDS, *OWN.split()], "float")
    params |= {"mode": "enum<np|Literal>", "MODE_": "enum<a|b>"}
    yield {"op": "fields", "tensors": {"index": "tensor<float32>"}, "params": params}
    params = {f"p{n}": {"type": "string", "default": d, "doc": d} for n, d in enumerate(DOCS)}
    params |= {"s": {"type": "str", "default": STRING}}
    yield {"op": "prose", "doc": DOC, "tensors": {"x": "tensor<float32>"}, "params": params}
    tensors = {"x": {"type": "tensor<T>", "strided": True}}
    yield {"op": "cuda", "dtypes": {"T": ["half", "bool"]}, "tensors": tensors}
    dtypes = ["float16", "bfloat16", "float64", "int8", "int16", "int64", "bool"]
    yield {"op": "lambda", "tensors": {name: f"tensor<{name}>" for name in dtypes}}
    yield {"op": "bare"}


def stubbed(*options):
    """The echo library's specs and the awkward ones, with nothing but stubs."""
    write("specs", awkward=yaml.safe_dump_all(awkward_operators(), sort_keys=False))
    for path in ECHO.glob("*.yaml"):
        shutil.copy(path, "specs")
    names = [op.name for op in read_specs(Path("specs")).operators]
    for name in names:
        assert cli("stub", name, *options).exit_code == 0
    return names


@pytest.mark.parametrize(
    ("options", "suffix", "compiler"),
    [([], "c", [*CC, "-std=c11"]), (["--cpp"], "cpp", ["c++", "-std=c++17"])],
    ids=["c", "cpp"],
)
def test_stubs_compile_as_they_stand(options, suffix, compiler):
    sources = [f"specs/impl/{name}.{suffix}" for name in stubbed(*options)]
    generate(Path("specs"), Path("out"))
    run(*compiler, *STRICT, "-fsyntax-only", "-Iout/include", "-Iout/src", *sources)


def test_a_numba_stub_refuses_and_then_launches_once_its_raise_is_removed():
    stubbed()
    # Tensors pick the device, so an operator without any has no Numba stub.
    names = [op.name for op in read_specs(Path("specs")).operators if op.tensors]
    prose = ast.parse(Path("specs/impl/prose_cuda.py").read_text(encoding="utf-8"))
    assert ast.get_docstring(prose) == DOC
    script = """
        import inspect, re, sys, types
        from pathlib import Path
        import numpy as np
        from numba import cuda

        VALUES = {"DeviceNDArray": cuda.to_device(np.ones(3)), "Literal['np', 'Literal']": "np"}
        VALUES |= {"Literal['a', 'b']": "b", "Literal['red', 'green', 'no']": "no"}
        for path in sorted(Path("specs/impl").glob("*.py")):
            text = path.read_text(encoding="utf-8")
            for source in (text, re.sub(r"    raise .*", "", text)):
                exec(source, names := {})
                launcher = list(names.values())[-1]
                fields = {k: VALUES.get(v, 1) for k, v in launcher.__annotations__.items()}
                del fields["return"]
                try:
                    print(launcher(0, **fields))
                except NotImplementedError as error:
                    print(error)
    """
    printed = run_python(script, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"})
    assert printed == "".join(
        f"{name}: not implemented: impl/{name}_cuda.py is a stub\nNone\n" for name in sorted(names)
    )


def test_calling_a_stub_names_its_file():
    write("specs", f=TENSOR)
    cli("stub", "f", "--cpp")
    with refused(NotImplementedError, "f: not implemented: impl/f.cpp is a stub"):
        opgen.load("specs").f(*ones(1))


def test_a_stub_says_what_its_types_do_not():
    tensors = "tensors: {xs: {type: list<tensor>, strided: true}}"
    params = "params: {mode: {type: enum<a|b>, doc: How.}, lrs: {type: tuple<float>, each: lr}}"
    write("specs", f=f"op: f\n{tensors}\n{params}")
    cli("stub", "f")
    text = Path("specs/impl/f.c").read_text()
    assert "  /** How. One of OPS_F_MODE_A, OPS_F_MODE_B. */\n  const int32_t mode =" in text
    for helper in ("OPS_IMPL_AT(lrs, entry)", "ops_impl_stride()", "ops_impl_is_float32()"):
        assert helper in text


def test_a_stub_says_how_to_read_an_optional():
    write("specs", f=TENSOR + "  bias: optional<tensor<float32>>")
    cli("stub", "f")
    assert "  /** Read bias.value only if bias.present. */\n" in Path("specs/impl/f.c").read_text()


def test_no_file_is_overwritten():
    write("specs", f=TENSOR)
    c, python = Path("specs/impl/f.c"), Path("specs/impl/f_cuda.py")
    assert cli("stub", "f").stdout == f"{c}: written\n{python}: written\n"
    c.write_bytes(b"\xff not even text")
    python.unlink()
    assert cli("stub", "f").stdout == f"{c}: exists, and is left as it is\n{python}: written\n"
    assert c.read_bytes() == b"\xff not even text"


def test_code_that_was_moved_or_is_stale_gets_no_second_stub():
    write("specs", f=TENSOR)
    cli("stub", "f")
    Path("specs/impl/f.c").rename("specs/impl/all.c")
    write("specs", f=TENSOR + "params: {by: float}")
    before = files_in("specs")
    assert cli("stub", "f", "--cpp").stdout.count("exists, and is left as it is") == 2
    assert files_in("specs") == before


def test_an_operator_with_a_kernel_gets_no_stub():
    write("specs", scale=SCALE)
    result = cli("stub", "scale")
    assert (result.exit_code, list(files_in("specs"))) == (1, ["scale.yaml"])
    assert "'scale' has a kernel, so it needs no hand-written code" in result.stderr
