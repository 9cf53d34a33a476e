"""Tells make and ninja when to generate again."""

from __future__ import annotations

import os
import re
from pathlib import Path

from opgen import output, version
from opgen.library import Library


def write_depfile(path: Path, specs: Path, library: Library) -> None:
    """The file is its own target: unlike the generated ones, it is written on every run."""
    # A folder changes when a file is added to it, and version.py when opgen is upgraded.
    sources = [*library.sources, *[specs] * specs.is_dir(), Path(version.__file__)]
    names = [_escaped(source) for source in sources]
    rule = " \\\n  ".join([f"{_escaped(path)}:", *names])
    # With a rule of its own, a deleted spec is a change and not an error.
    text = "\n".join([rule, "", *(f"{name}:" for name in names), ""])
    output.replace(path, os.fsencode(text))
    path.touch()  # The renaming changed its folder, which may be that of the specs.


def _escaped(path: Path) -> str:
    return re.sub(r"([ #]|:(?!/))", r"\\\1", path.as_posix()).replace("$", "$$")
