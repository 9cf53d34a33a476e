"""Lock files, by which processes take turns at a folder."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from opgen.diagnostics.files import errors_name

LOCK = ".opgen-lock"


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file `path`, and leave none behind. A process that dies lets go of its lock.

    Raises:
        TimeoutError: `wait` is off, and the lock is held.
    """
    with errors_name(path.parent):
        held = filelock.FileLock(path, blocking=wait).acquire()
    with held:
        try:
            yield
        finally:
            # filelock notices a file that went while it waited. On Windows, where an open file
            # cannot be removed, it removes the file itself.
            with contextlib.suppress(OSError):
                path.unlink()
