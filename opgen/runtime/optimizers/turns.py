"""Lets one thread at a time at an optimizer's state."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from copy import deepcopy

from .signals import Uninterrupted


class _Mutex:
    def __init__(self) -> None:
        self.lock = threading.RLock()  # A hook may call the optimizer again.
        _MUTEXES.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return _Mutex, ()


def lock_of(optimizer: object) -> threading.RLock:
    """Made on first use, since an unpickled optimizer has none."""
    attributes = vars(optimizer)
    mutex: _Mutex = attributes.get("_mutex") or attributes.setdefault("_mutex", _Mutex())
    return mutex.lock


class turn(Uninterrupted):
    """Other threads wait for the block's end, and so do Python's signal handlers."""

    def __init__(self, optimizer: object) -> None:
        super().__init__()
        self._lock = lock_of(optimizer)

    def __enter__(self) -> None:
        super().__enter__()
        try:
            self._lock.acquire()
        except BaseException:  # From the handler of a signal that is not held.
            super().__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        self._lock.release()
        super().__exit__()


class Attributes(dict[str, object]):
    """What `__getstate__` returns. It is pickled or copied in a turn, and becomes a plain dict."""

    def __init__(self, optimizer: object, attributes: dict[str, object]) -> None:
        super().__init__(attributes)
        self._optimizer = optimizer

    def __deepcopy__(self, memo: dict[int, object]) -> dict[str, object]:
        with turn(self._optimizer):
            return {name: deepcopy(value, memo) for name, value in self.items()}

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (), None, None, self._items_under_lock()

    def _items_under_lock(self) -> Iterator[tuple[str, object]]:
        # pickle has written the last item by the time that it asks for another.
        with lock_of(self._optimizer):
            yield from self.items()


def _after_fork() -> None:
    """The thread whose turn it was may not exist in the child."""
    for mutex in _MUTEXES:
        mutex.lock = threading.RLock()


_MUTEXES: weakref.WeakSet[_Mutex] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
