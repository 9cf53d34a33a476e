"""The package's `__getattr__`, which imports torch only when the module for it is asked for."""

from importlib import import_module
from types import ModuleType

from .native import PACKAGE


def __getattr__(name: str) -> ModuleType:
    if name != "torch":
        raise AttributeError(f"module {PACKAGE!r} has no attribute {name!r}")
    return import_module(f"{PACKAGE}.torch")
