"""Whether pip would take a changed library's wheel for a new one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from opgen.diagnostics import Report
from opgen.model.library import Library
from opgen.spec.implementations import with_implementations


def stale_version(old: Library, new: Library) -> str | None:
    """What to tell the author of a changed library, if its version is no later than before."""
    if old.name != new.name or old.is_foreign or new.is_foreign or _numbers(new) > _numbers(old):
        return None
    same = _numbers(new) == _numbers(old)
    version = (
        f"is still {old.version}" if same else f"goes back from {old.version} to {new.version}"
    )
    return (
        f"{new.name} changes, but its version {version}, so pip would keep the old wheel\n"
        "  hint: raise 'version' in library.yaml"
    )


def hand_written_code(library: Library, specs: Path) -> Mapping[str, str]:
    """The files of `impl/`. Their problems are for `opgen check` to report."""
    return with_implementations(library, specs, Report()).hand_written.files


def _numbers(library: Library) -> list[int]:
    """To pip, 1.2 and 1.2.0 are one version."""
    numbers = [int(part) for part in library.version.split(".")]
    return numbers + [0] * (4 - len(numbers))
