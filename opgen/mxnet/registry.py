"""What a libmxnet says about its operators, read through its C API and left as text."""

from __future__ import annotations

from ctypes import CDLL, POINTER, byref, c_char_p, c_int, c_uint32, c_void_p
from dataclasses import dataclass
from pathlib import Path

from opgen.diagnostics import OpgenError

_FUNCTIONS = (
    "MXSymbolListAtomicSymbolCreators",
    "MXSymbolGetAtomicSymbolInfo",
    "MXGetVersion",
    "MXGetLastError",
)


@dataclass(frozen=True)
class Argument:
    name: str
    description: str
    """Its type and default, such as "float, optional, default=0.5"."""
    doc: str


@dataclass(frozen=True)
class Entry:
    name: str
    doc: str
    arguments: tuple[Argument, ...]
    count_key: str
    """`key_var_num_args`: the parameter that holds the number of inputs, or empty."""

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")


@dataclass(frozen=True)
class Registry:
    version: str
    entries: tuple[Entry, ...]
    """Sorted by name: the library's own order is that in which it was linked."""


def read_registry(path: Path) -> Registry:
    api = _Api(path)
    version = api.version()
    entries = [api.entry(creator) for creator in api.creators()]
    return Registry(
        f"{version // 10000}.{version // 100 % 100}.{version % 100}",
        tuple(sorted(entries, key=lambda entry: entry.name)),
    )


class _Api:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            problem = "this is a folder" if path.is_dir() else "no such file"
            raise OpgenError(f"{path}: {problem}; name libmxnet.so, libmxnet.dylib or libmxnet.dll")
        self._path = path
        try:
            # A bare name would be looked for among the system's libraries, and a link's
            # dependencies beside the link.
            self._library = CDLL(str(path.resolve()))
        except OSError as error:
            raise OpgenError(f"{path} cannot be loaded as a shared library: {error}") from None
        for name in _FUNCTIONS:
            if not hasattr(self._library, name):
                raise OpgenError(f"{path} is not MXNet: it has no function {name}")
        self._library.MXGetLastError.restype = c_char_p

    def version(self) -> int:
        self._call("MXGetVersion", byref(version := c_int()))
        return version.value

    def creators(self) -> list[c_void_p]:
        count, creators = c_uint32(), POINTER(c_void_p)()
        self._call("MXSymbolListAtomicSymbolCreators", byref(count), byref(creators))
        return [c_void_p(creators[index]) for index in range(count.value)]

    def entry(self, creator: c_void_p) -> Entry:
        name, doc, count_key, return_type = (c_char_p() for _ in range(4))
        names, types, docs = (POINTER(c_char_p)() for _ in range(3))
        count = c_uint32()
        outputs = name, doc, count, names, types, docs, count_key, return_type
        self._call("MXSymbolGetAtomicSymbolInfo", creator, *map(byref, outputs))
        arguments = tuple(
            Argument(_text(names[index]), _text(types[index]), _text(docs[index]))
            for index in range(count.value)
        )
        return Entry(_text(name.value), _text(doc.value), arguments, _text(count_key.value))

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments):
            cause = _text(self._library.MXGetLastError())
            raise OpgenError(f"{self._path}: {function} failed: {cause}")


def _text(data: bytes | None) -> str:
    return str(data or b"", "utf-8", "replace")
