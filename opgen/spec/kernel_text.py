"""Reads a kernel's text, and refuses one whose meaning changed when YAML joined its lines.

Every style but `kernel: |` joins lines. That is harmless where it only unwraps a long statement or
a long comment, as in the output of a YAML library.
"""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import replace

from opgen.diagnostics import Problem, quoted
from opgen.kernel.syntax import MAX_CHARACTERS, Syntax, parse
from opgen.spec import keys
from opgen.spec.nodes import KEEP_LINES, Node, Text

# An assignment, the head of a branch, or an operator that continues an expression.
_CODE = re.compile(r"[\w, ()]+[-+*/]?=|(?:if|elif)\b.*:|else *:|[-+*/<>=!;]")


def read_kernel(node: Node) -> Text:
    if not isinstance(node, Text):  # As YAML reads `if x > 0:`.
        raise Problem(node.span, f"expected text, found {keys.describe(node)}", KEEP_LINES)
    if node.style != "|":
        return node
    # These end a line in YAML and in editors, but would not end a comment in Python.
    return replace(node, text=node.text.replace("\u2028", "\n").replace("\u2029", "\n"))


def parse_kernel(text: Text) -> Syntax:
    if len(text.text) <= MAX_CHARACTERS:  # Or else `parse` refuses it at once.
        _check_folding(text)
    return parse(text, "" if text.style == "|" else KEEP_LINES)


def _check_folding(text: Text) -> None:
    if (written := text.unfolded()) == text.text:
        return
    for line in _joined_to_comments(written, text.text):
        if _CODE.match(line) or _outline(f"value {line}"):
            message = f"YAML joins {quoted(line)} to the comment before it"
            raise Problem(text.span, message, KEEP_LINES)
    apart, joined = _outline(textwrap.dedent(written)), _outline(text.text)
    # A line such as `- c` is no statement, so it can only be meant to continue the one before.
    if apart and joined and (ast.Expr, 1) not in apart and apart != joined:
        raise Problem(text.span, "YAML joins lines into different code", KEEP_LINES)


def _joined_to_comments(written: str, folded: str) -> Iterator[str]:
    """The written lines that start inside a comment. Folding changes white space alone."""
    commented = []
    for line in folded.split("\n"):
        code, mark, comment = ("".join(part.split()) for part in line.partition("#"))
        commented += [False] * len(code + mark) + [True] * len(comment)
    position = 0
    for line in map(str.strip, written.split("\n")):
        if line and not line.startswith("#") and commented[position]:
            yield line
        position += len("".join(line.split()))


def _outline(code: str) -> list[tuple[type[ast.AST], int]]:
    """The kind of each node of the syntax tree, and its number of children; none if invalid."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    return [(type(node), len([*ast.iter_child_nodes(node)])) for node in nodes]
