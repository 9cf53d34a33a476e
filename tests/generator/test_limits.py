"""Input beyond a limit is refused before the work that it would cause."""

import re

import pytest
import yaml

from opgen.kernel import compiler, expressions, syntax
from opgen.kernel.schedule import schedule
from opgen.spec import fields, nodes, operators, values
from opgen.types import parser

from .support import ROOT, TENSOR, assert_refused, headlines, problems, read

KERNEL = TENSOR + "kernel: |\n"
TOO_DEEP = "YAML nested more than 64 levels deep"
TOO_MANY = "more than 100,000 YAML nodes after alias expansion"


def messages(text):
    return [problem.message for problem in problems(text)]


def test_a_file_over_4_mib_is_refused():
    assert headlines(b"#" * (4 * 2**20 + 1)) == ["specs/f.yaml:1:1: error: file larger than 4 MiB"]


def test_a_file_of_4_mib_is_parsed():
    assert messages(b"*a\n]".ljust(4 * 2**20)) == ["unknown alias '*a'"]


def test_nesting_is_limited_to_64():
    assert messages("[" * 64 + "]" * 64) == ["expected a mapping, found a list"]
    assert_refused("[" * 64 + "▸" + "[" * 1_000_000, TOO_DEEP)


def test_nesting_through_aliases_counts():
    assert_refused(f"- &a {'[' * 40}{']' * 40}\n- {'[' * 40}▸*a{']' * 40}", TOO_DEEP)


def test_nodes_are_limited_to_100_000():
    hundred = f"&a [{', '.join('x' * 99)}]"
    text = f"[{hundred}{', *a' * 998}{', x' * 99}"  # 1 + 100 + 99,800 + 99 nodes.
    assert messages(text + "]") == ["expected a mapping, found a list"]
    assert_refused(text + ", ▸x]", TOO_MANY)


@pytest.mark.parametrize(
    "marked",
    ["[" + "é," * 99_999 + "▸x]", "- x\n" * 99_999 + "- ▸x\n", "k: v\n" * 49_999 + "k: ▸v"],
    ids=["flow", "block", "mapping"],
)
def test_a_flat_file_is_refused_before_the_slow_parser_starts(marked, monkeypatch):
    monkeypatch.setattr(yaml.BaseLoader, "get_event", None)
    assert_refused(marked, TOO_MANY)


def test_a_large_file_has_the_syntax_errors_of_a_small_one():
    assert headlines("op: [a: b: c]\n" + "#" * 200_000) == headlines("op: [a: b: c]\n")


def test_aliases_that_multiply_are_not_expanded():
    levels = [f"- &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(30)]
    assert messages("\n".join(["- &a0 x", *levels])) == [TOO_MANY]


def test_an_alias_cannot_hold_itself():
    assert_refused("op: &a [▸*a]", "unknown alias '*a'")


def test_statements_are_limited_to_2000():
    assert read(KERNEL + "  x = x + 1\n" * 2000).operators[0].has_kernel
    assert messages(KERNEL + "  x = x + 1\n" * 2001) == [
        "more than 2,000 statements in kernel of 'f'"
    ]


def test_statements_in_branches_count():
    text = KERNEL + "  if x > 0:\n" + "    x = x + 1\n" * 2000
    assert messages(text) == ["more than 2,000 statements in kernel of 'f'"]


@pytest.mark.parametrize(
    "code", ["-" * 200 + "x", "-" * 50_000 + "x", "x" + " + x" * 20_000], ids=len
)
def test_deep_expressions_are_refused(code):
    assert messages(f"{KERNEL}  x = {code}") == [
        "code nested more than 128 levels deep in kernel of 'f'"
    ]


def branches(count):
    return (
        KERNEL + "  if x == 0: x = 1\n" + "".join(f"  elif x == {n}: x = 2\n" for n in range(count))
    )


def test_a_chain_of_120_elif_is_read():
    assert read(branches(120)).operators[0].has_kernel


@pytest.mark.parametrize("count", [130, 9000])
def test_a_longer_chain_of_elif_is_named_as_the_cause(count):
    assert messages(branches(count)) == [
        "a chain of 'elif' more than 128 levels deep in kernel of 'f'"
    ]


def test_a_long_sum_is_named_as_the_cause():
    assert messages(f"{KERNEL}  x = x{' + x' * 130}") == [
        "a chain of operators more than 128 levels deep in kernel of 'f'"
    ]


def test_a_long_kernel_is_refused():
    text = f"{KERNEL}  x = 1  # {'a' * 2**18}"
    assert messages(text) == ["more than 262,144 characters in kernel of 'f'"]


def test_a_long_number_is_not_called_out_of_range():
    assert messages(f"op: f\nparams: {{p: {{type: float, default: 0.{'1' * 1000}}}}}") == [
        "number longer than 1,000 characters in parameter 'p' of 'f'"
    ]


def test_the_manual_has_every_limit():
    table = (ROOT / "docs/specs.md").read_text("utf-8").partition("## Limits")[2]
    modules = compiler, expressions, syntax, fields, nodes, operators, values, parser
    limits = {v for it in modules for name, v in vars(it).items() if name.startswith("MAX_")}
    stated = {int(it.replace(",", "")) for it in re.findall(r"\d[\d,]*", table)}
    assert limits - stated == {4 * 2**20}  # Which it gives in MiB.


def test_chained_reductions_are_limited_to_32():
    line = "  x = x / sum(x)\n"
    assert len(schedule(read(KERNEL + line * 32).operators[0].kernel).steps) == 33
    assert_refused(
        KERNEL + line * 32 + line.replace("sum", "▸sum") + line * 1900,
        "more than 32 reductions that each need the one before in kernel of 'f'",
    )


@pytest.mark.parametrize("exponent", ["1000001", "-1000001", "9" * 400], ids=len)
def test_a_huge_power_is_refused(exponent):
    marked = f"{KERNEL}  x = x ** ▸{exponent}"
    assert_refused(marked, "exponent larger than 1,000,000 in kernel of 'f'")


def test_a_tower_of_powers_is_not_evaluated():
    nodes = read(f"{KERNEL}  x = 9 ** 9 ** 9 ** 9").operators[0].kernel.nodes
    assert [node.name for node in nodes if node.name] == ["pow", "pow"]


@pytest.mark.parametrize("type_", ["int64", "double"])
@pytest.mark.parametrize("number", ["1e999999999", "1e-999999999"])
def test_a_huge_exponent_in_a_default_is_not_expanded(type_, number):
    assert_refused(
        f"op: f\nparams: {{p: {{type: {type_}, default: ▸{number}}}}}",
        f"'{number}' is out of range for {type_} in parameter 'p' of 'f'",
    )


def test_dtype_combinations_are_counted_before_they_are_listed():
    variables = ", ".join(f"T{n}: [half, float]" for n in range(60))
    marked = f"op: f\ndtypes: ▸{{{variables}}}"
    assert_refused(marked, "more than 1,024 dtype combinations in 'f'")
