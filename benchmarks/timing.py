"""Interleaved timing, for any device.

A machine's speed wanders from second to second, so two times compare only if they were taken in
turns. A contestant is a function that returns once its work is complete: one that runs on a GPU
waits for the device itself.
"""

import gc
import statistics
import time
from collections.abc import Callable, Mapping

Contestant = Callable[[], object]


def interleave(
    contestants: Mapping[str, Contestant],
    *,
    seconds: float = 3.0,
    min_rounds: int = 6,
    warm_up_rounds: int = 2,
    pause: float = 0.0,
    before: Callable[[str], None] = lambda name: None,
) -> dict[str, float]:
    """Each contestant's median seconds per call, over rounds that last about `seconds` in all.

    `pause` is slept before every call. Contestants with separate thread pools need it, because
    idle OpenMP threads spin for a while and would take the cores of whoever runs next.
    `before` is given the name of whoever is next, and is not timed.
    """
    order = list(contestants)
    for name in order * warm_up_rounds:
        contestants[name]()

    samples: dict[str, list[float]] = {name: [] for name in order}
    deadline = time.perf_counter() + seconds
    rounds = 0
    gc.disable()  # A collection would be charged to whoever happened to be running.
    try:
        while rounds < min_rounds or time.perf_counter() < deadline:
            for name in _turn_order(order, rounds):
                before(name)
                if pause:
                    time.sleep(pause)
                start = time.perf_counter()
                contestants[name]()
                samples[name].append(time.perf_counter() - start)
            rounds += 1
    finally:
        gc.enable()
    return {name: statistics.median(times) for name, times in samples.items()}


def _turn_order(names: list[str], round_: int) -> list[str]:
    """Every rotation, forwards and backwards, so that nobody always inherits the same caches."""
    shift = round_ // 2 % len(names)
    rotated = names[shift:] + names[:shift]
    return rotated[::-1] if round_ % 2 else rotated
