"""The folder in which `opgen.load` keeps compiled packages.

An entry is built aside and renamed into place, with a checksum of its files. One that does not
match its checksum counts as missing.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from opgen.commands.locks import LOCK, locked
from opgen.model.description import digest

_CHECKSUM = "checksum"
_LONGEST_BUILD_SECONDS = 24 * 60 * 60


@dataclass(frozen=True)
class Entry:
    folder: Path
    files: Mapping[str, bytes]
    """By relative path. Python is imported from these, so the folder may be deleted."""

    def checksum(self, name: str) -> bytes:
        sums = (f"{path} {hashlib.sha256(data).hexdigest()}" for path, data in self.files.items())
        return digest([name, *sorted(map(ascii, sums))]).encode()


def location() -> Path:
    folder = os.environ.get("OPGEN_CACHE_DIR") or platformdirs.user_cache_dir("opgen")
    return Path(folder).absolute()


def find(cache: Path, name: str) -> Entry | None:
    """The entry, unless it is missing or damaged."""
    with contextlib.suppress(OSError):
        entry = read(cache / name)
        if (cache / name / _CHECKSUM).read_bytes() == entry.checksum(name):
            return entry
    return None


def add(cache: Path, name: str, package: Path) -> Entry:
    """Move `package`, which is in a `building_folder`, into the cache."""
    built, folder = read(package), cache / name
    (package / _CHECKSUM).write_bytes(built.checksum(name))
    with locked(cache / LOCK):
        if entry := find(cache, name):  # Another process was quicker.
            return entry
        with contextlib.suppress(FileNotFoundError):
            folder.rename(package.with_suffix(".damaged"))
        package.rename(folder)
    return Entry(folder, built.files)


@contextlib.contextmanager
def building_folder(cache: Path) -> Iterator[Path]:
    """A temporary folder. The lock beside it tells other processes that it is in use."""
    folder = cache / f"building-{secrets.token_hex(4)}"
    with locked(folder.with_suffix(".lock")):
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def clear_abandoned_builds(cache: Path) -> None:
    """Remove what killed processes left, as far as this one is allowed to."""
    with contextlib.suppress(OSError):
        for folder in {path.with_suffix("") for path in cache.glob("building-*")}:
            lock = folder.with_suffix(".lock")
            with contextlib.suppress(OSError):
                # opgen 0.1.0 takes no lock, so only age tells that a build of its own is over.
                if lock.exists() or time.time() - folder.stat().st_mtime > _LONGEST_BUILD_SECONDS:
                    with locked(lock, wait=False):
                        shutil.rmtree(folder, ignore_errors=True)


def read(folder: Path) -> Entry:
    """The files that the folder has, unchecked."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    files = {
        name: path.read_bytes()
        for name, path in paths.items()
        if name != _CHECKSUM and "__pycache__" not in name.split("/") and path.is_file()
    }
    return Entry(folder, files)
