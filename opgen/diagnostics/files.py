"""Errors that name their file."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def errors_name(path: Path | str) -> Iterator[None]:
    """A failed read or write names no file, and a failed open may name a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
