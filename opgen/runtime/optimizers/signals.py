"""Holds back Python's signal handlers, so that Ctrl-C cannot cut a change in two."""

import ctypes
import operator
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

# Those whose handlers commonly raise, or save a checkpoint.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]

# The module `signal` wraps these in Python code, which is slow and may be interrupted.
_get_handler, _set_handler = sys.modules["_signal"].getsignal, sys.modules["_signal"].signal

if sys.platform == "win32":
    _get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    _set = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        ("PyOS_setsig", ctypes.pythonapi)
    )

    def _disposition(number: int) -> Callable[[], object]:
        return partial(_set, number, _get(number))

else:
    _sigaction = ctypes.PyDLL(None).sigaction
    _Action = ctypes.c_uint64 * 64  # Room for any system's struct sigaction.

    def _disposition(number: int) -> Callable[[], object]:
        """A function that puts back the signal's present native handler, mask and flags."""
        _sigaction(number, None, action := _Action())
        return partial(_sigaction, number, action, None)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Handlers that became due inside the block run at its end."""
    if threading.current_thread() is not threading.main_thread():  # No handler runs elsewhere.
        yield
        return
    handlers: dict[int, Any] = {n: h for n in _SIGNALS if callable(h := _get_handler(n))}
    due: dict[int, Any] = {}
    is_holding = False

    # Outside the block it passes signals on, since one may cut short the swapping of handlers.
    def stand_in(number: int, frame: Any) -> None:
        if is_holding:
            due[number] = frame
        else:
            handlers[number](number, frame)

    try:
        _install(dict.fromkeys(handlers, stand_in))
        is_holding = True
        yield
    finally:
        try:  # A handler that the block itself has set stays.
            _install({n: h for n, h in handlers.items() if _get_handler(n) is stand_in})
        finally:
            is_holding = False
            if due:
                _deliver(handlers, due)


def _install(handlers: Mapping[int, Any]) -> None:
    """Change Python's handlers only: signal.signal also replaces what the system calls."""
    steps: list[Callable[[], object]] = []
    for number, handler in handlers.items():
        steps += partial(_set_handler, number, handler), _disposition(number)
    list(map(operator.call, steps))  # No bytecode, and so no handler, runs within a pair.


def _deliver(handlers: dict[int, Any], due: dict[int, Any]) -> None:
    with ExitStack() as each:  # One that raises does not silence the others.
        for number, frame in reversed(due.items()):
            each.callback(handlers[number], number, frame)
