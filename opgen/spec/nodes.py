"""YAML as a tree of text with positions.

Scalars stay text: what `1e-8` or `no` means is decided later, by the type declared for it.
Nodes and syntax errors come from PyYAML's pure Python parser alone, so they never vary.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from opgen.diagnostics import Problem, Report, Source, Span, quoted
from opgen.diagnostics.files import errors_name
from opgen.spec.scanner import BREAKS, Parser

MAX_BYTES = 4 << 20
MAX_DEPTH = 64
MAX_NODES = 100_000

_TOO_MANY = f"more than {MAX_NODES:,} YAML nodes after alias expansion"
_LINE_BREAK = re.compile(f"\r\n|[{BREAKS}]")

KEEP_LINES = "write 'kernel: |' with the code indented below it, so that YAML keeps it as it is"


@dataclass(frozen=True)
class Text:
    span: Span
    text: str
    style: str | None = None
    """The quote or block indicator; None for a plain scalar."""
    written: str = field(default="", compare=False, repr=False)
    """As the file has it, with quotes, escapes and indentation."""

    @property
    def is_null(self) -> bool:
        return self.style is None and self.text in ("", "~", "null", "Null", "NULL")

    def unfolded(self) -> str:
        """The text with a line break wherever YAML made a space of one."""
        lines = _LINE_BREAK.split(self.written)
        if self.style == "|" or len(lines) == 1:
            return self.text
        # Of YAML's line breaks, U+2028 is one that no style folds.
        parser: Any = Parser("key: " + "\u2028 ".join(lines))
        scalars = [it for it in iter(parser.get_token, None) if isinstance(it, yaml.ScalarToken)]
        return str(scalars[-1].value).replace("\u2028", "\n")

    def part(self, line: int, column: int, width: int) -> Span:
        """Where a piece of the text lies in the file; the whole, if YAML rewrote that line."""
        lines = self.text.split("\n")
        block = self.style in ("|", ">")
        row = self.span.line + block + line
        if line < len(lines) and row < len(self.span.source.lines):
            search_from = 0 if block or line else self.span.column
            start = self.span.source.lines[row].find(lines[line], search_from)
            if start >= 0:
                return replace(self.span, line=row, column=start + column, width=width)
        return self.span


@dataclass(frozen=True)
class Items:
    span: Span
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Table:
    span: Span
    pairs: tuple[tuple[Text, Node], ...]
    flow: bool = False


Node: TypeAlias = Text | Items | Table


def read_documents(path: Path, report: Report) -> Iterator[Node]:
    """The file's non-empty documents, up to the first one that is not YAML."""
    unread = Span(Source(str(path)))
    with report.catching():
        with errors_name(path), path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Problem(unread, "file larger than 4 MiB", "split it into several files")
        try:
            text = data.decode(json.detect_encoding(data))
            parser = Parser(text)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding).removeprefix("\ufeff")
            message = (
                f"byte 0x{error.object[error.start]:02X} is not valid {error.encoding.upper()}"
            )
            raise _unreadable(unread, before, message) from None
        except yaml.reader.ReaderError as error:
            message = f"control character U+{error.character:04X}"
            raise _unreadable(unread, text[: error.position], message) from None
        source = Source(str(path), tuple(_LINE_BREAK.split(text)))
        if len(text) > MAX_NODES:
            _refuse_too_many(text, source)
        yield from _Composer(parser, source, report)


def _refuse_too_many(text: str, source: Source) -> None:
    """Count ahead with libyaml: the Python parser would take seconds to reach the limit.

    Every other fault ends the count, and is left for that parser to describe.
    """
    size = depth = 0
    with contextlib.suppress(yaml.YAMLError, ValueError):
        for event in yaml.parse(text, yaml.CBaseLoader):
            if isinstance(event, yaml.DocumentStartEvent):
                size = 0
            size += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                return
            if size > MAX_NODES:
                mark: Any = event.start_mark
                raise Problem(Span(source, mark.line, mark.column), _TOO_MANY)


def _unreadable(start: Span, before: str, message: str) -> Problem:
    lines = _LINE_BREAK.split(before)
    span = replace(start, line=len(lines) - 1, column=len(lines[-1]))
    return Problem(span, message, "save the file as UTF-8 text")


def _invalid(span: Span, message: str) -> Problem:
    """A syntax error, with its likely cause."""
    lines = span.source.lines[: span.line + 1]
    if lines[-1][span.column :].startswith("\t"):
        if lines[-1][: span.column].strip():
            return Problem(span, "invalid YAML: a tab after a backslash", "remove the tab")
        return Problem(span, "invalid YAML: a tab in the indentation", "indent with spaces")
    if lines[-1].startswith("```"):
        return Problem(span, "invalid YAML: a Markdown code fence", "remove the lines of ```")
    top_key = next((line for line in reversed(lines) if re.match(r"[^\s#]", line)), "")
    if re.match(r"kernel\s*:(?!\s*\|)", top_key):
        return Problem(span, message, KEEP_LINES)
    hint = "line up the keys of a mapping, and quote text that holds ': ', '#', brackets or quotes"
    return Problem(span, message, hint)


@dataclass(frozen=True)
class _Anchored:
    node: Node
    size: int
    height: int


class _Composer:
    """Builds nodes from parser events, counting an alias as all that it stands for."""

    def __init__(self, parser: Any, source: Source, report: Report) -> None:
        self._parser = parser
        self._source = source
        self._report = report
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0

    def __iter__(self) -> Iterator[Node]:
        try:
            while event := self._parser.get_event():
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors, self._size = {}, 0
                    node, _ = self._node(depth=1)
                    if not (isinstance(node, Text) and node.is_null):
                        yield node
        except yaml.MarkedYAMLError as error:
            message = " ".join(filter(None, ["invalid YAML:", error.problem, error.context]))
            raise _invalid(self._span(error.problem_mark), message) from None
        except (ValueError, OverflowError):  # PyYAML lets chr() and int() fail on their own.
            span = self._span(self._parser.get_mark())
            raise Problem(span, "invalid YAML: number out of range in an escape") from None

    def _span(self, start: Any, end: Any = None) -> Span:
        width = end.column - start.column if end and end.line == start.line else 1
        return Span(self._source, start.line, start.column, width)

    def _count(self, span: Span, size: int, depth: int) -> None:
        self._size += size
        if self._size > MAX_NODES:
            raise Problem(span, _TOO_MANY)
        if depth > MAX_DEPTH:
            raise Problem(span, f"YAML nested more than {MAX_DEPTH} levels deep")

    def _node(self, depth: int) -> tuple[Node, int]:
        """The next node and its height."""
        event = self._parser.get_event()
        span = self._span(event.start_mark, event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            if (anchored := self._anchors.get(str(event.anchor))) is None:
                hint = "an alias refers to a finished &anchor earlier in the same document"
                raise Problem(span, f"unknown alias {quoted(f'*{event.anchor}')}", hint)
            self._count(span, anchored.size, depth + anchored.height - 1)
            return anchored.node, anchored.height
        if event.tag:
            hint = "remove it: a value is read by the type declared for it"
            self._report.error(span, f"YAML tag {quoted(event.tag)} is not supported", hint)

        size_before, height = self._size, 1
        self._count(span, 1, depth)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = Text(span, event.value, event.style, self._parser.written(event))
        else:
            children = []
            while not self._parser.check_event(yaml.CollectionEndEvent):
                child, child_height = self._node(depth + 1)
                children.append(child)
                height = max(height, child_height + 1)
            self._parser.get_event()
            if isinstance(event, yaml.SequenceStartEvent):
                node = Items(span, tuple(children))
            else:
                node = Table(span, self._pairs(children), bool(event.flow_style))
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(node, self._size - size_before, height)
        return node, height

    def _pairs(self, children: list[Node]) -> tuple[tuple[Text, Node], ...]:
        own: dict[str, tuple[Text, Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Text):
                self._report.error(
                    key.span, "a key must be a name", "quote text that starts with {"
                )
            elif key.text in own:
                hint = f"the first is at {own[key.text][0].span}"
                self._report.error(key.span, f"duplicate key {quoted(key.text)}", hint)
            else:
                own[key.text] = key, value

        pairs: dict[str, tuple[Text, Node]] = {}
        for key, value in own.values():
            if key.text != "<<":
                pairs[key.text] = key, value
                continue
            for merged in value.items if isinstance(value, Items) else [value]:
                if not isinstance(merged, Table):
                    raise Problem(merged.span, "'<<' merges mappings only")
                for pair in merged.pairs:
                    pairs.setdefault(pair[0].text, pair)
        return tuple(pairs.values())
