"""The one place that writes files.

A manifest in the output folder lists what opgen made there. Only those files are ever replaced or
removed. New text is staged first and then renamed into place, so no file is seen half written.
Runs that change one folder take turns.
"""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opgen.commands.locks import LOCK, locked
from opgen.diagnostics import OpgenError
from opgen.diagnostics.files import errors_name
from opgen.targets.common.base import BANNER

MANIFEST = ".opgen-manifest"
_STAGING = ".opgen-staging"


@dataclass(frozen=True)
class Changes:
    """What brings a folder up to date. Paths are relative to it."""

    folder: Path
    writes: Mapping[str, bytes]
    removals: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.writes or self.removals)


def compare(folder: Path, files: Mapping[str, str]) -> Changes:
    wanted = {MANIFEST: _manifest(files)} | {path: text.encode() for path, text in files.items()}
    listed = (_read(folder / MANIFEST) or b"").decode(errors="replace").splitlines()
    inside = folder.resolve()
    # A listed file that has lost its banner, or lies elsewhere, has become someone else's.
    leftovers = [
        path
        for path in listed
        if path not in wanted
        and not path.startswith("#")
        and (folder / path).is_file()
        and (folder / path).resolve().is_relative_to(inside)
        and _has_banner(_read(folder / path))
    ]
    writes = {}
    for path, data in wanted.items():
        if (present := _read(folder / path)) == data:
            continue
        if present is not None and path not in listed and not _has_banner(present):
            raise OpgenError(
                f"{folder / path} was not made by opgen, and would be overwritten; "
                "move it, or generate into another folder"
            )
        writes[path] = data
    return Changes(folder, writes, tuple(leftovers))


def update(folder: Path, plan: Callable[[], Changes]) -> Changes:
    """Apply what `plan` finds to change. A folder that is up to date is only read."""
    in_use = (folder / LOCK).exists() or (folder / _STAGING).exists()
    if not (in_use or (changes := plan())):
        return changes
    with locked(folder / LOCK):
        apply(changes := plan())  # Another run may have had its turn since.
    return changes


def pending(folder: Path, plan: Callable[[], Changes]) -> Changes:
    """What `plan` finds to change, once any run that is writing the folder has finished."""
    if not ((folder / LOCK).exists() or (changes := plan())):
        return changes
    # A run may have begun, or ended, while the folder was being read.
    with locked(folder / LOCK) if (folder / LOCK).exists() else contextlib.nullcontext():
        return plan()


def apply(changes: Changes) -> None:
    folder, staging = changes.folder, changes.folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    if not changes:
        return
    # Old files go before the manifest forgets them, and new ones come after it lists them,
    # so the next run can finish whatever an interrupted one left.
    steps = list(changes.writes.items())
    try:
        staging.mkdir(parents=True)
        for index, (path, data) in enumerate(steps):
            with errors_name(folder / path):
                (staging / str(index)).write_bytes(data)
        for path in changes.removals:
            (folder / path).unlink()
            for parent in Path(path).parents[:-1]:
                with contextlib.suppress(OSError):
                    (folder / parent).rmdir()
        for index, (path, _) in enumerate(steps):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (staging / str(index)).replace(folder / path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def replace(path: Path, data: bytes) -> None:
    """Write one file, whole or not at all."""
    staged = path.with_name(f".{path.name}.new")
    path.parent.mkdir(parents=True, exist_ok=True)
    with errors_name(path), locked(staged.with_suffix(".lock")):
        try:
            staged.write_bytes(data)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)


def create(files: Mapping[Path, str]) -> None:
    """Write files that are the user's from then on: all of them or none, and over no other."""
    with contextlib.ExitStack() as undo:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with errors_name(path), path.open("xb") as file:
                undo.callback(path.unlink)
                file.write(text.encode(errors="surrogateescape"))
        undo.pop_all()


def _manifest(paths: Iterable[str]) -> bytes:
    lines = [f"# {BANNER}: the files that it may replace or remove.", *sorted(paths)]
    return "".join(f"{line}\n" for line in lines).encode()


def _read(path: Path) -> bytes | None:
    try:
        with errors_name(path):
            return path.read_bytes()
    except FileNotFoundError:
        return None


def _has_banner(data: bytes | None) -> bool:
    return data is not None and BANNER.encode() in data[:80]
