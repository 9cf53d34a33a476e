"""`opgen dump --format torch` and the Python package's schemas, judged by torch's parser."""

import ast
import re

import pytest
import torch
import yaml

from opgen.commands.pipeline import read_specs
from opgen.model.naming import PYTHON_FIELDS
from opgen.targets.python import torch_operators
from tests import cases
from tests.echo.support import ECHO
from tests.generator import test_awkward_text
from tests.generator.support import outcome, write


@pytest.fixture
def dump(tmp_path):
    def run(name="f", **keys):
        specs = write(tmp_path, f=yaml.safe_dump({"op": name, **keys}, sort_keys=False))
        return outcome("dump", "--specs", specs, "--format", "torch")

    return run


def parsed(result):
    status, stdout, stderr = result
    assert (status, stderr) == (0, "")
    return [torch._C.parse_schema(line) for line in stdout.removesuffix("\n").split("\n")]


@pytest.mark.parametrize("specs", [cases.BUNDLED, cases.KERNELS], ids=lambda path: path.name)
def test_exactly_the_written_tensors_are_marked(specs):
    schemas = parsed(outcome("dump", "--specs", specs, "--format", "torch"))
    for schema, op in zip(schemas, cases.operators(specs).values(), strict=True):
        assert schema.name.partition("::")[2] == op.name
        assert {a.name: a.is_write for a in schema.arguments} == {
            field.name: getattr(field, "access", "in") != "in" for field in op.fields
        }


def test_each_kind_of_tensor_and_no_two_alias(dump):
    kinds = {
        "tensor": "Tensor",
        "list<tensor>": "List[Tensor]",
        "optional<tensor>": "Optional[Tensor]",
        "optional<list<tensor>>": "Optional[List[Tensor]]",
    }
    tensors = {f"t{n}": {"type": t, "access": "inout"} for n, t in enumerate([*kinds] * 8)}
    (schema,) = parsed(dump(tensors=tensors))
    assert {a.name: (str(a.type), a.is_write, a.kwarg_only) for a in schema.arguments} == {
        name: (kinds[t["type"]], True, "optional" in t["type"]) for name, t in tensors.items()
    }
    assert len(set(re.findall(r"\((\w+)!\)", str(schema)))) == len(tensors)


@pytest.mark.parametrize(
    ("type_", "default", "expected"),
    [
        ("bool", True, "bool"),
        ("int64", -(2**63), "int"),
        ("uint32", 2**32 - 1, "int"),
        ("float", 0.1, "float"),
        ("double", 0.30000000000000004, "float"),
        ("double", -1e300, "float"),
        ("double", 1e-8, "float"),
        ("string", "", "str"),
        ("string", "a\"b'\\n\n\t\r#, ) ->", "str"),
        ("string", "β₂ 😀", "str"),
        ("enum<sum|None>", "None", "str"),
        ("shape", [2, -1], "List[int]"),
        ("tuple<double>", [-0.5, 1e20], "List[float]"),
        ("tuple<bool>", [True, False], "List[bool]"),
        ("shape", [], "List[int]"),
        ("optional<tuple<tuple<optional<int>>>>", None, "Optional[List[List[Optional[int]]]]"),
        ("optional<double>", 2.0, "Optional[float]"),
        ("optional<bool>", False, "Optional[bool]"),
        ("optional<enum<a|b>>", "b", "Optional[str]"),
        ("optional<tuple<string>>", None, "Optional[List[str]]"),
    ],
)
def test_types_and_defaults_arrive(dump, type_, default, expected):
    (schema,) = parsed(dump(params={"p": {"type": type_, "default": default}}))
    (argument,) = schema.arguments
    assert argument.has_default_value()
    assert (str(argument.type), repr(argument.default_value)) == (expected, repr(default))


def test_a_per_entry_default_is_a_list_of_one(dump):
    params = {
        "lrs": {"type": "tuple<float>", "each": "lr", "default": 0.1},
        "wds": {"type": "optional<tuple<float>>", "each": "wd"},
    }
    (schema,) = parsed(dump(tensors={"ws": "list<tensor>"}, params=params))
    assert [a.default_value for a in schema.arguments[1:]] == [[0.1], None]


def test_fixed_lengths_arrive_where_torch_has_them(dump):
    types = ["shape", "optional<tuple<double>>", "tuple<string>", "tuple<shape>"]
    (schema,) = parsed(
        dump(params={f"p{n}": {"type": t, "length": 2} for n, t in enumerate(types)})
    )
    assert [a.N for a in schema.arguments] == [2, 2, None, None]


def test_only_torchs_keywords_are_renamed(dump):
    (schema,) = parsed(dump("if", params=dict.fromkeys(["in", "None", "lambda", "inf"], "int")))
    assert [schema.name, *(a.name for a in schema.arguments)] == [
        *("ops::if_", "in_", "None_", "lambda", "inf")
    ]


def test_the_dispatcher_takes_a_schema_and_passes_its_arguments(dump):
    params = {"by": {"type": "double", "default": 2}, "n": "int"}
    _, stdout, _ = dump(tensors={"x": {"type": "tensor", "access": "inout"}}, params=params)
    assert stdout == "ops::f(Tensor(a!) x, *, float by=2.0, int n) -> ()\n"
    library, x = torch.library.Library("ops", "FRAGMENT"), torch.ones(1)
    library.define(stdout.strip().removeprefix("ops::"))
    library.impl("f", lambda x, *, by=2.0, n: x.mul_(by * n) and None, "CPU")
    torch.ops.ops.f(x, n=3)
    assert x.tolist() == [6]


def test_all_that_torch_cannot_express_is_named(dump):
    params = {
        "seed": "uint64",
        "seeds": "optional<tuple<uint64>>",
        "limit": {"type": "double", "default": "-inf"},
        "tiny": {"type": "double", "default": "5e-324"},
        "names": {"type": "tuple<string>", "default": []},
        "axes": {"type": "optional<shape>", "default": [1]},
    }
    assert dump(params=params) == (
        1,
        "",
        "opgen: error: torch's schemas cannot express:\n"
        "  the type uint64 of parameter 'seed' of 'f'\n"
        "  the type uint64 of parameter 'seeds' of 'f'\n"
        "  the default -inf of parameter 'limit' of 'f'\n"
        "  the default 5e-324 of parameter 'tiny' of 'f'\n"
        "  the default [] of parameter 'names' of 'f'\n"
        "  the default [1] of parameter 'axes' of 'f'\n",
    )


def test_the_package_can_define_operators_with_any_names_and_types(tmp_path):
    more = [
        {"op": name, "params": dict.fromkeys(["op", "op_", "_a"], "int")}
        for name in ("name", "name_")
    ]
    odd = write(tmp_path, ops=yaml.safe_dump_all([*test_awkward_text.operators(), *more]))
    operators = [
        *read_specs(odd).operators,
        *(op for op in read_specs(ECHO).operators if op.name != "tensors"),
    ]
    library = torch.library.Library("any_names", "FRAGMENT")
    for op, it in zip(
        operators, torch_operators.definitions(operators, PYTHON_FIELDS), strict=True
    ):
        name = library.define(ast.literal_eval(f"({it.arguments[0]})"))
        schema = getattr(torch.ops.any_names, name).default._schema
        found = {argument.name.rstrip("_") for argument in schema.arguments}
        assert found >= {param.name.rstrip("_") for param in op.params}
        assert it.variable.rstrip("_") == op.name.rstrip("_")
