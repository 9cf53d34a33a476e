"""Kernels in the styles that fold lines, and tabs."""

import json

import pytest
import yaml

from .support import SCALE, TENSOR, assert_refused, problems, read

KEEP = "write 'kernel: |' with the code indented below it, so that YAML keeps it as it is"
FOLDING = [">\n  {}\n", ">-\n  {}\n", ">+\n  {}\n\n", ">2\n  {}\n", "'{}'\n", '"{}"\n']
STYLES = pytest.mark.parametrize("style", FOLDING)


def spec(style, *lines):
    return f"{TENSOR}kernel: " + style.format("\n  ".join(lines)) + "doc: After it.\n"


def kernel(text):
    return read(text).operators[0].kernel.source


@STYLES
@pytest.mark.parametrize("first", ["x *= 0.5  # fade", "# fade"])
@pytest.mark.parametrize("lost", ["x += 1", "a, b = x, x", "if x > 0: x = 1", "- x", "and x > 0"])
def test_code_that_is_joined_to_a_comment_is_refused(style, first, lost):
    (problem,) = problems(spec(style, first, lost))
    assert problem.message == f"YAML joins '{lost}' to the comment before it in kernel of 'f'"
    assert problem.hint == KEEP


@STYLES
def test_a_statement_that_is_joined_to_a_branch_is_refused(style):
    (problem,) = problems(spec(style, "if x > 0: x = 1;", "x += 2"))
    assert problem.message == "YAML joins lines into different code in kernel of 'f'"


@pytest.mark.parametrize(
    "code",
    ["x *= 2  # fade\n  x += 1", "x *= 2\n  x += 1", "if x > 0: x = 1", "\n  if x > 0:\n    x = 1"],
)
def test_plain_text_that_yaml_misreads_gets_the_remedy(code):
    assert [problem.hint for problem in problems(f"{TENSOR}kernel: {code}\n")] == [KEEP]


@STYLES
@pytest.mark.parametrize(
    ("lines", "source"),
    [
        (["x = x", "- 1"], "x = x - 1"),
        (["x = (x +", "1)  # done"], "x = (x + 1)  # done"),
        (["x *= 2  # fade", "", "x += 1"], "x *= 2  # fade\nx += 1"),
        (["x *= 2  # one", "# two"], "x *= 2  # one # two"),
        (["x *= 2  # a comment", "that goes on"], "x *= 2  # a comment that goes on"),
        (["x *= 2;", "x += 1"], "x *= 2; x += 1"),
    ],
)
def test_harmless_folds_are_read(style, lines, source):
    assert kernel(spec(style, *lines)) == source


@pytest.mark.parametrize("style", ["'", '"', ">"])
def test_a_kernel_that_a_yaml_library_wrapped_is_read(style):
    source = f"if x > 0:  # {'so it goes ' * 9}on\n    x = 1\nx = x{' - 1' * 30}  # end\nx += 1"
    assert kernel(TENSOR + yaml.dump({"kernel": source}, default_style=style)) == source


@pytest.mark.parametrize("padding", [0, 200_000], ids=["small", "counted-by-libyaml"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (": ", ":\t"),
        (", ", ",\t"),
        ("scale\n", "scale\t# note\n"),
        ("|\n", "|\t# note\n"),
        (":\n", ":\t\n"),
        ("}\n", "} \t\n"),
        (".\n", ".\t\n\t\n  \t\n\t# note\n"),
        ("|\n", "|\n\t\n"),
    ],
)
def test_a_tab_separates_like_a_space(old, new, padding):
    assert repr(read(SCALE.replace(old, new) + "#" * padding).operators[0].fields) == repr(
        (clean := read(SCALE).operators[0]).fields
    )
    op = read(SCALE.replace(old, new)).operators[0]
    assert (op.name, op.doc, op.kernel.source) == ("scale", clean.doc, "x *= by")


@pytest.mark.parametrize("text", ["a\tb", "'a\tb'", '"a\tb"', '"a\\\tb"', "|-\n      a\tb"])
def test_a_tab_inside_text_stays(text):
    op = read(f"op: f\nparams:\n  p:\n    type: string\n    default: {text}\n").operators[0]
    assert op.params[0].default.value == "a\tb"


def test_json_may_be_indented_with_tabs():
    assert kernel(json.dumps(yaml.safe_load(SCALE), indent="\t")) == "x *= by"


@pytest.mark.parametrize(
    "rest", ["params:\n▸\tp: int", "params:\n  ▸\tp: int", "kernel: |\n▸\tx = 1"]
)
def test_a_tab_that_indents_is_named(rest):
    assert_refused(TENSOR + rest, "invalid YAML: a tab in the indentation", "indent with spaces")


def test_a_pasted_code_fence_is_named():
    assert_refused(f"▸```yaml\n{SCALE}```\n", "invalid YAML: a Markdown code fence")


def test_a_unicode_line_separator_ends_a_comment():
    assert kernel(f"{TENSOR}kernel: |\n  x *= 2  # fade\u2028  x += 1") == "x *= 2  # fade\nx += 1"


def test_a_byte_order_mark_in_a_folded_comment_is_only_text():
    assert kernel(spec("'{}'\n", "x *=", "2  # \ufeff")) == "x *= 2  # \ufeff"
