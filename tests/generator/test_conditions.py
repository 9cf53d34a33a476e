"""`require`: what a spec may say there, and what the commands make of it."""

import json

import pytest

from opgen.commands.verification import cases
from opgen.diagnostics import OpgenError

from .support import TENSOR, assert_refused, outcome, read, write
from .test_diff import BREAKING, COMPATIBLE, diff

PARAMS = TENSOR + "params:\n  low: double\n  high: optional<double>\n"
ORDERED = "high is None or low < high"


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("low < ▸high", "optional 'high' is used without its guard"),
        ("▸lwo < 1", "unknown name 'lwo'"),
        ("numel(▸x) > low", "'x' is a tensor"),
        ("▸low + 1", "'low + 1' is a number"),
        ("▸1 < 2", "'1 < 2' depends on no parameter"),
        ("▸low = 1", "expected a condition, found 'low = 1'"),
        ("▸{low: 1}", "expected a condition, found a mapping"),
        ("▸total(low) < 1", "total() in a condition"),
        ("sum(▸low) < 1", "sum() needs a per-element value"),
        ("▸low < " + "1" * 995, "more than 1,000 characters"),
    ],
    ids=lambda it: it[:20],
)
def test_a_bad_condition_is_an_error_at_its_place(condition, message):
    assert_refused(f"{PARAMS}require:\n  - {condition}\n", f"{message} in conditions of 'f'")


def test_the_dump_the_reference_and_the_doc_comments_list_them():
    specs = write("specs", f=f"{PARAMS}require: {ORDERED}\n")
    assert f"\n  requires {ORDERED}" in outcome("dump")[1]
    assert json.loads(outcome("dump", "--format", "json")[1])["ops"][0]["require"] == [ORDERED]
    assert outcome("generate", specs, "-o", "out")[0] == 0
    out = specs.with_name("out")
    assert f"satisfy:\n\n```python\n{ORDERED}\n```" in (out / "docs/operators/f.md").read_text()
    assert f"Requires:\n * - {ORDERED}\n" in (out / "include/ops.h").read_text()
    assert f"Requires:\n        {ORDERED}\n" in (out / "python/ops/__init__.py").read_text()


def test_a_new_condition_breaks_callers_and_its_removal_does_not():
    strict = f"{PARAMS}require: {ORDERED}\n"
    assert diff(PARAMS, strict) == [f"{BREAKING}now requires {ORDERED}"]
    assert diff(strict, PARAMS) == [f"{COMPATIBLE}no longer requires {ORDERED}"]
    assert diff(strict, strict.replace(" < ", "<")) == ["No changes."]


@pytest.mark.parametrize(("default", "effect"), [("false", COMPATIBLE), ("true", BREAKING)])
def test_the_default_of_a_new_parameter_may_satisfy_a_new_condition(default, effect):
    new = f"{PARAMS}  on: {{type: bool, default: {default}}}\nrequire: low > 0 or not on\n"
    assert diff(PARAMS, new)[1:] == [f"{effect}now requires low > 0 or not on"]


def test_verify_names_a_condition_that_it_cannot_satisfy():
    (op,) = read(f"{PARAMS}require: low < low\nkernel: x *= low\n").operators
    with pytest.raises(OpgenError, match="found no parameters of 'f' that satisfy low < low"):
        cases.build(op, [1])
