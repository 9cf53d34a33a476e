"""A progress bar that appears only on a terminal, and only once work turns out to be long."""

from collections.abc import Collection, Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Collection[T], label: str) -> Iterable[T]:
    return tqdm(items, desc=label, delay=0.5, disable=None, leave=False, unit="")
