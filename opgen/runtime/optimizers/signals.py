"""Holds back Python's signal handlers, so that Ctrl-C cannot cut a change in two."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import TypeAlias

from ..native import extension

_Handler: TypeAlias = Callable[[int, FrameType | None], object]

# Those whose handlers commonly raise, or save a checkpoint.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]

# The module `signal` wraps these in Python code, which is slow and may be interrupted.
_get_handler, _set_handler = sys.modules["_signal"].getsignal, sys.modules["_signal"].signal


class Uninterrupted:
    """A block at whose end the handlers run that became due inside it."""

    def __init__(self) -> None:
        self._handlers: dict[int, _Handler] = {}
        self._due: dict[int, FrameType | None] = {}
        self._is_holding = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        """The stand-in handler. It passes signals on while the handlers are being swapped."""
        if self._is_holding:
            self._due[number] = frame
        else:
            self._handlers[number](number, frame)

    def __enter__(self) -> None:
        if threading.get_ident() != threading.main_thread().ident:  # No handler runs elsewhere.
            return
        try:
            for number in _SIGNALS:
                if callable(handler := _get_handler(number)):
                    self._handlers[number] = handler
                    extension().swap_handler(_set_handler, number, self)
            self._is_holding = True
        except BaseException:
            Uninterrupted.__exit__(self)
            raise

    def __exit__(self, *error: object) -> None:
        try:
            for number, handler in self._handlers.items():
                if _get_handler(number) is self:  # One that the block itself has set stays.
                    extension().swap_handler(_set_handler, number, handler)
        finally:
            self._is_holding = False
            if self._due:
                self._deliver()

    def _deliver(self) -> None:
        with ExitStack() as each:  # One that raises does not silence the others.
            for number, frame in reversed(self._due.items()):
                each.callback(self._handlers[number], number, frame)
