"""What a target is, and how it turns templates into files."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath

import jinja2

from opgen.diagnostics import Report
from opgen.library import Library, Operator
from opgen.naming import Claim
from opgen.output import BANNER
from opgen.resources import TEMPLATES

WIDTH = 100

_COMMENTS = {".c": "/* {} */", ".h": "/* {} */"}
_COMMENTS |= dict.fromkeys([".csproj", ".md", ".xml"], "<!-- {} -->")
_COMMENTS |= dict.fromkeys([".cc", ".cpp", ".cs", ".cxx", ".hh", ".hpp", ".java"], "// {}")


@dataclass(frozen=True)
class File:
    """One output file. Its text is made on first use, so that progress can be shown."""

    path: str
    make: Callable[[], str]
    origin: str | None = None
    """The one spec file that it comes from, if there is one."""

    @cached_property
    def text(self) -> str:
        name = "".join(
            c if c.isprintable() and c not in "*<>\\" else "_" for c in self.origin or ""
        )
        name = re.sub("(?<=coding)[:=]", "_", name)  # Python would look for a codec of that name.
        banner = f"{BANNER}{f' from {name}' if name else ''}. Do not edit."
        comment = _COMMENTS.get(PurePosixPath(self.path).suffix, "# {}")
        return f"{comment.format(banner)}\n{self.make()}"


@dataclass(frozen=True)
class Target:
    name: str
    title: str
    """The language, as a message names it."""
    needs: tuple[str, ...]
    files: Callable[[Library], Iterable[File]]
    claims: Callable[[Library], Iterable[Claim]]
    signature: Callable[[Library, Operator], str]
    check: Callable[[Library, Report], None] | None = None
    """Reports what passes a limit of the language."""


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


def render(template: str, **view: object) -> str:
    return _environment().get_template(f"{template}.j2").render(view)


def copied(folder: str, destination: str, *patterns: str, heading: str = "") -> Iterator[File]:
    """The runtime's plain files in a template folder. `heading` can put them in a namespace."""

    def read(path: Path) -> str:
        return heading + path.read_text(encoding="utf-8")

    for path in sorted(p for pattern in patterns for p in (TEMPLATES / folder).glob(pattern)):
        yield File(f"{destination}/{path.name}", partial(read, path))


def wrap(text: str, width: int, hanging: str = "") -> list[str]:
    """Prose as lines. A paragraph is refilled only if one of its lines is too long."""
    lines: list[str] = []
    for paragraph in text.split("\n\n") if text else ():
        own = paragraph.split("\n")
        is_prose = all(line[:1].isalnum() for line in own[1:])
        if is_prose and any(len(line) > width for line in own):
            own = [" ".join(own)]
        lines += [""] if lines else []
        for line in own:
            lines += textwrap.wrap(
                line,
                width,
                initial_indent=hanging if lines else "",
                subsequent_indent=hanging,
                break_long_words=False,
                break_on_hyphens=False,
            ) or [""]
    return lines


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
