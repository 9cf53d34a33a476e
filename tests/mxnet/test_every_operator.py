"""Calls each operator that has parameters, and compares what op.h sends with the registry."""

import ast
import re

import numpy as np
import pytest

from opgen.model.signature import Param
from opgen.types.tree import Enum, required
from tests.generator.support import outcome, write
from tests.generator.test_mxnet import ARGUMENTS, SETTINGS
from tests.library.support import run
from tests.mxnet.support import build, compiler

PROGRAM = r"""
#include <cstdio>
#include "op.h"
using namespace mxnet::cpp;

void attempt(const char *name, Symbol (*call)()) {
  std::string error;
  try {
    call();
  } catch (const std::exception &caught) {
    error = caught.what();
  }
  std::printf("%s\x1f%s", name, error.c_str());
  for (const auto &it : Operator::sent()) {
    std::printf("\x1f%s=%s", it.first.c_str(), it.second.c_str());
  }
  std::printf("\x1e");
}

int main() {
CALLS
}
"""
TAKE_POINTERS = ("_NDArray", "_Native")
# For what has no default. Inputs are left out.
SAMPLES = {"shape": "Shape(1, 1)", "string": '"1"', "tuple<shape>": "{Shape(1, 1)}"}


def sample(field):
    if not isinstance(field, Param) or field.optional or isinstance(required(field.type), Enum):
        return "{}"
    if field.name == "num_args":
        return "3"
    return SAMPLES.get(str(field.type), "{1}" if "tuple" in str(field.type) else "1")


@pytest.fixture(scope="module")
def calls(library, header_folder, tmp_path_factory):
    """By operator: MXNet's error, if any, and the text of each parameter."""
    lines = []
    for op in (op for op in library.operators if op.params and op.name not in TAKE_POINTERS):
        needed = [f for f in op.by_position if not (isinstance(f, Param) and f.default)]
        arguments = ", ".join(['std::string("s")', *map(sample, needed)])
        lines.append(f'attempt("{op.name}", [] {{ return mxnet::cpp::{op.name}({arguments}); }});')
    source = tmp_path_factory.mktemp("calls") / "calls.cpp"
    source.write_text(PROGRAM.replace("CALLS", "\n".join(lines)))
    records = run(build(source, header_folder, source.with_suffix(""))).split("\x1e")[:-1]
    return {
        name: (error, dict(pair.split("=", 1) for pair in pairs))
        for name, error, *pairs in (record.split("\x1f") for record in records)
    }


def test_mxnet_reads_the_parameters_of_every_call(calls):
    causes = {
        "Custom": "Cannot find custom operator 1",
        # MXNet's own default for `kernel` is one that it refuses.
        "Pooling": "0D pooling not supported",
        "Pooling_v1": "0D pooling not supported",
        "_contrib_quantized_pooling": "0D pooling not supported",
        "_contrib_quantized_rnn": "only supports LSTM",
        # Their registry entries list parameters that their parsers lack.
        "_linspace": "Cannot find argument 'step'",
        "_npi_concatenate": "Cannot find argument 'dim'",
        "_contrib_SparseEmbedding": "Cannot find argument 'sparse_grad'",
    }
    errors = {name: error for name, (error, _) in calls.items() if error}
    assert errors.keys() == causes.keys()
    assert [name for name, cause in causes.items() if cause not in errors[name]] == []


def meaning(text, type_name):
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    is_single = value is not None and type_name.startswith(("float", "tuple of <float>"))
    return np.array(value, "f4" if is_single else "O").tolist()


def test_every_parameter_is_sent_and_every_default_is_mxnets_own(calls, described):
    compared = 0
    for name, (_, sent) in calls.items():
        params = {k: v for k, v in described[name].items() if not re.match("NDArray|Symbol", v)}
        assert sent.keys() - {"num_args"} == params.keys() - {"num_args"}
        for key, said in params.items():
            type_name, has_default, default = said.partition("default=")
            if has_default:
                compared += 1
                expected = meaning(default.strip("'"), type_name)
                assert meaning(sent[key], type_name) == expected, f"{name}.{key}"
    assert compared == 1127


def test_defaults_and_names_that_this_release_lacks_compile_too(tmp_path):
    params = "".join(f"  p{n}: {spec}\n" for n, (_, spec, _) in enumerate(ARGUMENTS))
    names = "op: delete\ndoc: '*/ \\'\nparams: {Shape: shape, std: string, symbol_name: bool}\n"
    specs = write(tmp_path / "s", library=SETTINGS, f=f"op: f\nparams:\n{params}", g=names)
    assert outcome("generate", specs, "-o", tmp_path)[0] == 0
    (tmp_path / "use.cpp").write_text('#include "op.h"\nauto s = mxnet::cpp::f(1, {});\n')
    assert run(*compiler(tmp_path), "-fsyntax-only", tmp_path / "use.cpp") == ""
