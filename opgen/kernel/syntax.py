"""A kernel's text as a Python syntax tree that knows its place in the spec file."""

from __future__ import annotations

import ast
import re
import warnings
from dataclasses import dataclass
from typing import Protocol

from opgen.diagnostics import Problem, Span

MAX_CHARACTERS = 256 * 1024
MAX_STATEMENTS = 2000
MAX_DEPTH = 128

_LIMIT = f"more than {MAX_DEPTH} levels deep"
_TOO_DEEP = {
    "elif": (
        f"a chain of 'elif' {_LIMIT}",
        "each 'elif' counts as a level: split the chain into several 'if' statements",
    ),
    "operator": (
        f"a chain of operators {_LIMIT}",
        "each operator counts as a level: split the expression into several statements",
    ),
    "nesting": (
        f"code nested {_LIMIT}",
        "each operator, call, 'if' and 'elif' counts as a level: give parts of it names",
    ),
}


class Text(Protocol):
    """A kernel's text, which knows where it lies in a file."""

    @property
    def text(self) -> str: ...
    @property
    def span(self) -> Span: ...
    def part(self, line: int, column: int, width: int) -> Span: ...


@dataclass(frozen=True)
class Syntax:
    text: Text
    statements: list[ast.stmt]

    def span(self, node: ast.stmt | ast.expr) -> Span:
        lines = self.text.text.split("\n")
        line = lines[min(node.lineno, len(lines)) - 1].encode()  # ast counts columns in bytes.
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before, inside = (
            len(part.decode(errors="ignore"))
            for part in (line[: node.col_offset], line[node.col_offset : end])
        )
        return self.text.part(node.lineno - 1, before, inside)

    def error(self, node: ast.stmt | ast.expr, message: str, hint: str = "") -> Problem:
        return Problem(self.span(node), message, hint)


def parse(text: Text, likely_cause: str = "") -> Syntax:
    """`likely_cause` replaces the hint of an ordinary syntax error."""
    if len(text.text) > MAX_CHARACTERS:
        raise Problem(text.span, f"more than {MAX_CHARACTERS:,} characters", "split the operator")
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text.text)
    except SyntaxError as error:
        span = text.part((error.lineno or 1) - 1, max(0, (error.offset or 1) - 1), 1)
        hint = "a kernel is a subset of Python; a name like lambda is written lambda_"
        if error.msg.startswith("too many"):  # Levels of parentheses or of indentation.
            hint = "give parts of it names"
        elif likely_cause:
            hint = likely_cause
        raise Problem(span, f"syntax error: {error.msg}", hint) from None
    except ValueError as error:  # A NUL or a lone surrogate.
        raise Problem(text.span, f"syntax error: {error}") from None
    except (RecursionError, MemoryError):  # How Python's parser reports a full stack.
        is_chain = len(re.findall(r"(?m)^\s*elif\b", text.text)) > MAX_DEPTH
        raise Problem(text.span, *_TOO_DEEP["elif" if is_chain else "nesting"]) from None

    syntax = Syntax(text, module.body)
    level: list[ast.stmt | ast.expr] = list(module.body)
    statements = 0
    for _ in range(MAX_DEPTH):
        statements += sum(isinstance(node, ast.stmt) for node in level)
        children = (child for node in level for child in ast.iter_child_nodes(node))
        level = [child for child in children if isinstance(child, ast.stmt | ast.expr)]
    if level:
        raise syntax.error(level[0], *_TOO_DEEP[_cause_of_depth(module, level[0])])
    if statements > MAX_STATEMENTS:
        raise Problem(text.span, f"more than {MAX_STATEMENTS:,} statements")
    return syntax


def _cause_of_depth(module: ast.Module, node: ast.AST) -> str:
    """What makes most of the levels above a node. Python nests chains that look flat."""
    parents = {child: it for it in ast.walk(module) for child in ast.iter_child_nodes(it)}
    causes = []
    while parent := parents.get(node):
        match parent, node:
            case ast.If(), ast.If() if parent.col_offset == node.col_offset:
                causes.append("elif")
            case ast.BinOp(), _:
                causes.append("operator")
            case _:
                causes.append("nesting")
        node = parent
    return max(_TOO_DEEP, key=causes.count)
