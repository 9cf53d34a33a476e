"""`opgen import mxnet` on MXNet 1.9.1."""

import re
import sys
from dataclasses import replace

import jsonschema
import yaml

from opgen.commands.pipeline import DIALECTS
from opgen.mxnet import importer
from opgen.mxnet.registry import read_registry
from opgen.spec.schema import json_schema
from opgen.targets.mxnet import check
from tests.generator.support import files_in, outcome
from tests.library.support import run
from tests.mxnet.support import UNTYPED, libmxnet


def reported(stderr):
    return re.findall(r"(?m)^  (\w+\.\w+): ", stderr)


def test_the_public_operators_need_no_override(specs, tmp_path):
    message = f"{tmp_path}: 202 operators of MXNet 1.9.1; wrote 203 files\n"
    assert outcome("import", "mxnet", libmxnet(), "-o", tmp_path) == (0, message, "")
    assert files_in(tmp_path) == {n: data for n, data in files_in(specs).items() if n[0] != "_"}


def test_a_link_to_the_library_finds_the_libraries_that_lie_beside_it(tmp_path):
    (tmp_path / "link.so").symlink_to(libmxnet())
    # In a new process, which has none of them loaded.
    printed = run(sys.executable, "-m", "opgen", "import", "mxnet", "link.so", "-os", cwd=tmp_path)
    assert printed == "s: 202 operators of MXNet 1.9.1; wrote 203 files\n"


def test_all_reports_the_twelve_arguments_without_a_type(tmp_path):
    status, stdout, stderr = outcome("import", "mxnet", libmxnet(), "-o", tmp_path / "s", "--all")
    assert (status, stdout, reported(stderr)) == (1, "", list(UNTYPED))
    assert (stderr.count(": blank type"), stderr.count(": unknown type 'ptr'")) == (10, 2)
    assert list(tmp_path.iterdir()) == []


def test_every_type_default_and_doc_survives_yaml(library):
    overrides = importer.read_overrides(f"{place}={type_}" for place, type_ in UNTYPED.items())
    before = importer.import_library(
        read_registry(libmxnet()), overrides, check, private=True
    ).library
    assert [replace(op, origin="") for op in library.operators] == list(before.operators)
    assert sum(len(op.fields) for op in library.operators) == 2442


def test_fields_are_in_mxnets_order_with_defaults_last(library, described):
    for op in library.operators:
        said = described[op.name]
        expected = sorted(said, key=lambda name: "default=" in said[name])
        assert [field.name for field in op.by_position] == expected


def test_the_specs_fit_the_schema(specs):
    validator = jsonschema.Draft7Validator(json_schema(DIALECTS.values()))
    for data in files_in(specs).values():
        validator.validate(yaml.load(data, yaml.CSafeLoader))


def test_no_doc_names_a_source_file_of_the_build(specs):
    assert [name for name, data in files_in(specs).items() if b"../src/" in data] == []


def test_declarations_are_those_of_the_cpp_package(specs):
    def declared(name):
        _, text, _ = outcome("dump", "--specs", specs / f"{name}.yaml", "--format", "cpp")
        return " ".join(text.split(";")[1].split())

    assert declared("multi_sgd_update") == (
        "Symbol multi_sgd_update( const std::vector<Symbol>& data, nnvm::Tuple<mx_float> lrs, "
        "nnvm::Tuple<mx_float> wds, mx_float rescale_grad = 1.0f, mx_float clip_gradient = -1.0f, "
        "int num_weights = 1)"
    )
    assert declared("slice_axis") == (
        "Symbol slice_axis( Symbol data, int axis, int begin, dmlc::optional<int> end)"
    )
    assert declared("LRN") == (
        "Symbol LRN( Symbol data, uint32_t nsize, mx_float alpha = 0.0001f, mx_float beta = 0.75f, "
        "mx_float knorm = 2.0f)"
    )
    assert declared("dot") == (
        "Symbol dot( Symbol lhs, Symbol rhs, bool transpose_a = false, bool transpose_b = false, "
        "DotForwardStype forward_stype = DotForwardStype::kNone)"
    )
