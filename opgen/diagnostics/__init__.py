"""Errors that point into a spec file.

A stage raises `Problem` to give up on one thing, such as a field or a statement. The nearest
`Report.catching` block notes it and carries on, so one run shows every error.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

_EXCERPT_WIDTH = 120
# Text pasted from a web page has these where YAML needs a space, and they look the same.
_FALSE_SPACE = re.compile(r"(?:^ *-?|:)([\xa0\u2000-\u200b\u202f\u3000])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class OpgenError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Source:
    path: str
    lines: tuple[str, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class Span:
    """A stretch of one line. Lines and columns count from 0 here and print from 1."""

    source: Source
    line: int = 0
    column: int = 0
    width: int = 1

    def __str__(self) -> str:
        path = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], self.source.path)
        return f"{path}:{self.line + 1}:{self.column + 1}"

    def false_space(self) -> str | None:
        """A character in this line's indentation, or after a colon, that passes for a space."""
        line = "".join(self.source.lines[self.line : self.line + 1])
        found = _FALSE_SPACE.search(line, 0, self.column + _EXCERPT_WIDTH)
        return found[1] if found else None

    def excerpt(self) -> list[str]:
        """The source line, cut to a readable window, and a caret under it."""
        if self.line >= len(self.source.lines):
            return []
        start = max(0, self.column - _EXCERPT_WIDTH + 20)
        window = self.source.lines[self.line][start : start + _EXCERPT_WIDTH]
        text = "".join(c if c.isprintable() else " " for c in window).rstrip()
        column = self.column - start
        width = max(1, min(self.width, len(text) - column))
        return [f"  {text}", "  " + " " * column + "^" + "~" * (width - 1)]


@dataclass
class Problem(Exception):
    span: Span
    message: str
    hint: str = ""

    def __reduce__(self) -> tuple[type[Problem], tuple[Span, str, str]]:
        return type(self), (self.span, self.message, self.hint)

    def __str__(self) -> str:
        hint = [f"  hint: {self.hint}"] if self.hint else []
        return "\n".join([f"{self.span}: error: {self.message}", *self.span.excerpt(), *hint])


class SpecError(OpgenError, ValueError):
    """Every problem found in a library's specs."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(
            problems, key=lambda p: (p.span.source.path, p.span.line, p.span.column)
        )
        super().__init__("\n".join(map(str, self.problems)))

    def __reduce__(self) -> tuple[type[SpecError], tuple[list[Problem]]]:
        """Lets a process pool hand the error to its caller."""
        return type(self), (self.problems,)


@dataclass(frozen=True)
class Report:
    """Collects problems, adding to each message what it is about."""

    problems: list[Problem] = field(default_factory=list)
    context: str = ""

    def within(self, context: str) -> Report:
        return replace(self, context=context)

    def error(self, span: Span, message: str, hint: str = "") -> None:
        where = f" in {self.context}" if self.context else ""
        if space := span.false_space():
            hint = f"this line has U+{ord(space):04X} in place of a space: type a plain one"
        self.problems.append(Problem(span, message + where, hint))

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            self.error(problem.span, problem.message, problem.hint)

    def raise_if_any(self) -> None:
        if self.problems:
            raise SpecError(self.problems)


def quoted(text: str) -> str:
    """A user's text as it appears inside a message: on one line, and never very long."""
    return repr(text if len(text) <= 64 else text[:61] + "...")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or else all of them."""
    known = [str(choice) for choice in choices]
    if close := difflib.get_close_matches(word[:64].lower(), known, n=1):
        return f"did you mean '{close[0]}'?"
    listed = ", ".join(known[:24]) + (", ..." if len(known) > 24 else "")
    return f"choose from {listed}" if known else ""
