"""Tells make, ninja and CMake when to generate again.

The three share no way to escape most punctuation. So a source whose path has any is named by a
symbolic link beside the depfile, through which they all see the source's time.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from pathlib import Path

from opgen import version
from opgen.commands import output
from opgen.diagnostics import OpgenError
from opgen.model.library import Library

# Make also expands a leading ~, and reads name(member) as part of an archive.
_NEEDS_LINK = re.compile(r"""[\x00-\x1f\x7f"%&'*:;<=>?[\\\]^`|]|^~|[ )]$""")
_UNREADABLE = re.compile(r"[\x00-\x1f;|]")


def check_depfile(path: Path) -> None:
    """Refuses a path that `write_depfile` would refuse, before anything has been generated."""
    _escaped(path)


def write_depfile(path: Path, specs: Path, library: Library) -> None:
    """The file is its own target: unlike the generated ones, it is written on every run."""
    target = _escaped(path)
    # A folder changes when a file is added to it, and version.py when opgen is upgraded.
    sources = [*library.sources, *[specs] * specs.is_dir(), Path(version.__file__)]
    links = _link(sources, path.with_name(f".{path.name}.links"))
    names = [_escaped(links.get(source, source)) for source in sources]
    rule = " \\\n  ".join([f"{target}:", *names])
    # With a rule of its own, a deleted spec is a change and not an error.
    text = "\n".join([rule, "", *(f"{name}:" for name in names), ""])
    output.replace(path, os.fsencode(text))
    path.touch()  # The renaming changed its folder, which may be that of the specs.


def _link(sources: list[Path], folder: Path) -> dict[Path, Path]:
    """Makes `folder` hold a link to each source that needs one, and no other."""
    links = {
        source: folder / hashlib.sha256(bytes(source.absolute())).hexdigest()[:16]
        for source in sources
        # On Windows, making a link takes a privilege.
        if os.name != "nt" and _NEEDS_LINK.search(source.as_posix())
    }
    for stale in set(folder.iterdir() if folder.is_dir() else ()) - set(links.values()):
        stale.unlink(missing_ok=True)
    for source, link in links.items():
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            link.symlink_to(source.absolute())
    return links


def _escaped(path: Path) -> str:
    if found := _UNREADABLE.search(text := path.as_posix()):
        raise OpgenError(f"make and ninja cannot read {found[0]!r} in the path {text!r}; rename it")
    return re.sub(r"([ #]|:(?!/))", r"\\\1", text).replace("$", "$$")
