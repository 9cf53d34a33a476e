"""Any input gives a model or an error with a place, never a traceback."""

import re
import textwrap
from pathlib import Path

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import opgen
from opgen.commands.pipeline import generate_files
from opgen.model.description import signatures_json
from opgen.types.parser import BadType, parse_type
from tests.sampling import EXHAUSTIVE

from .support import ROOT, read

# Each example overwrites the same file, so they may share a folder.
quick = settings(max_examples=150 if EXHAUSTIVE else 50, suppress_health_check=list(HealthCheck))


def one_of(words):
    return st.sampled_from(words.split())


def assert_model_or_placed_errors(text):
    try:
        library = read(text)
    except opgen.SpecError as error:
        last_line = len(text) if isinstance(text, bytes) else len(text.splitlines())
        for problem in error.problems:
            assert re.match(r"specs.f\.yaml:\d+:\d+: error: \S", str(problem))
            assert 0 <= problem.span.line <= last_line
    except opgen.OpgenError as error:
        assert str(error) == "specs: no operators found; specs are *.yaml or *.yml files"
    else:
        signatures_json(library, library.operators)
        for path, code in generate_files(library).items():
            if Path(path).suffix == ".py" and "_runtime" not in path:
                compile(code, path, "exec")


TYPE_WORDS = one_of("tuple optional list tensor enum shape of < < > > | , float half T a long")


@quick
@given(st.lists(TYPE_WORDS | st.text(max_size=2), max_size=10).map("".join))
def test_type_names(text):
    try:
        parsed = parse_type(text)
    except BadType as error:
        assert 0 <= error.offset <= len(text)
    else:
        assert parse_type(str(parsed)) == parsed


SAMPLES = [path.read_bytes() for path in sorted((ROOT / "specs").glob("multi_*.yaml"))]
PIECES = one_of('[ ] { } : , - &a *a <<: | > " \' # ! ? % \\ --- "\\UFFFFFFFF" "\\ud800"')


@quick
@given(st.sampled_from(SAMPLES), st.data())
def test_damaged_files(sample, data):
    start = data.draw(st.integers(0, len(sample)))
    piece = data.draw(PIECES.map(str.encode) | st.binary(max_size=3))
    assert_model_or_placed_errors(
        sample[:start] + piece + sample[start + data.draw(st.integers(0, 9)) :]
    )


NAMES = one_of("x y lambda lambda_ T")
VALUES = st.recursive(
    one_of("0 1 -1 2 1e39 .inf a none true in out inout x y float32") | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=1),
    max_leaves=3,
)


def fields(types, keys):
    options = st.dictionaries(one_of(keys), VALUES, max_size=1)
    field = st.builds(lambda type_, rest: {"type": type_, **rest}, one_of(types), options)
    return st.dictionaries(NAMES, field, max_size=2)


TENSORS = "tensor tensor<T> tensor<float> list<tensor<float>> optional<tensor<bool>>"
PARAMS = "float uint64 bool string shape enum<a|none> tuple<optional<int>> optional<tuple<string>>"
DOCUMENTS = st.fixed_dictionaries(
    {"op": NAMES},
    optional={
        "doc": st.text(max_size=8),
        "dtypes": st.just({"T": ["half", "double"]}) | VALUES,
        "tensors": fields(TENSORS, "access each rank strided like"),
        "params": fields(PARAMS, "default each min below length"),
        "kernel": one_of("x=y y=x x=sum(y) y+=1"),
    },
)


@quick
@given(DOCUMENTS)
def test_documents(document):
    assert_model_or_placed_errors(yaml.safe_dump(document))


SIGNATURE = """\
op: f
tensors:
  ws: {type: list<tensor<float32>>, access: inout, each: w}
  gs: {type: list<tensor<float64>>, each: g}
  es: {type: tensor<float32>, access: inout, each: e}
  c: {type: tensor<float32>, access: inout}
params: {n: int, b: bool, o: optional<float>, m: enum<a|b>, t: {type: shape, length: 2}}
kernel: |
"""
ATOMS = one_of("w w g g e c n b t[0] numel(w) 0 1.5 1e300 True (m=='a')") | st.just("(o is None)")
FORMS = [f"({{}} {op} {{}})" for op in ["+", "-", "*", "/", "<", "==", "and", "if b else"]]
FORMS += [f"{name}({{}})" for name in ["-", "not ", "sqrt", "isnan", "sum", "all", "total"]]
FORMS += ["({}) ** n", "({}) ** -3", "({}) ** 0", "min({}, {})", "round_like({}, w)"]
EXPRESSIONS = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=6
)
SHAPES = ["w = {}", "w += {}", "e = {}", "c = {}", "v, w = {}, {}", "if {}:\n  w = {}"]
STATEMENTS = st.builds(str.format, st.sampled_from(SHAPES), EXPRESSIONS, EXPRESSIONS)


@quick
@given(st.lists(STATEMENTS, min_size=1, max_size=3))
def test_well_formed_kernels(statements):
    assert_model_or_placed_errors(SIGNATURE + textwrap.indent("\n".join(statements), "  "))


@quick
@given(st.lists(ATOMS | one_of("= = ( ) [ ] , : if else * ** o t m ' \\ #") | st.text(max_size=2)))
def test_kernels_of_any_text(words):
    code = yaml.safe_dump({"kernel": " ".join(["w =", *words])})
    assert_model_or_placed_errors(SIGNATURE.removesuffix("kernel: |\n") + code)
