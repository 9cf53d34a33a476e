"""What a libmxnet says about its operators, read through its C API and left as text."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opgen.diagnostics import OpgenError

_FUNCTIONS = {
    "MXSymbolListAtomicSymbolCreators": "int {}(uint32_t *count, void ***creators);",
    "MXSymbolGetAtomicSymbolInfo": """int {}(
        void *creator, char **name, char **doc, uint32_t *count, char ***names, char ***types,
        char ***docs, char **count_key, char **return_type);""",
    "MXGetVersion": "int {}(int *version);",
    "MXGetLastError": "char *{}(void);",
}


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
    (version,) = api.call("MXGetVersion", outputs=["int"])
    count, creators = api.call("MXSymbolListAtomicSymbolCreators", outputs=["uint32_t", "void **"])
    entries = [api.entry(creator) for creator in [creators[index] for index in range(count)]]
    return Registry(
        f"{version // 10000}.{version // 100 % 100}.{version % 100}",
        tuple(sorted(entries, key=lambda entry: entry.name)),
    )


class _Api:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            problem = "this is a folder" if path.is_dir() else "no such file"
            raise OpgenError(f"{path}: {problem}; name libmxnet.so, libmxnet.dylib or libmxnet.dll")
        import cffi  # Only here, so that the other commands run without it.

        self._path = path
        self._ffi = cffi.FFI()
        self._ffi.cdef("\n".join(text.format(name) for name, text in _FUNCTIONS.items()))
        try:
            # A bare name would be looked for among the system's libraries, and a link's
            # dependencies beside the link.
            self._library: Any = self._ffi.dlopen(str(path.resolve()))
        except OSError as error:
            cause = str(error).partition(".  Additionally")[0].partition("': ")[2] or error
            raise OpgenError(f"{path} cannot be loaded as a shared library: {cause}") from None
        for name in _FUNCTIONS:
            if not hasattr(self._library, name):
                raise OpgenError(f"{path} is not MXNet: it has no function {name}")

    def call(self, function: str, *inputs: object, outputs: list[str]) -> list[Any]:
        """What the function stores through its last arguments, whose types are `outputs`."""
        places = [self._ffi.new(f"{type_} *") for type_ in outputs]
        if getattr(self._library, function)(*inputs, *places):
            cause = self._text(self._library.MXGetLastError())
            raise OpgenError(f"{self._path}: {function} failed: {cause}")
        return [place[0] for place in places]

    def entry(self, creator: object) -> Entry:
        outputs = ["char *", "char *", "uint32_t", *["char **"] * 3, "char *", "char *"]
        name, doc, count, names, types, docs, count_key, _ = self.call(
            "MXSymbolGetAtomicSymbolInfo", creator, outputs=outputs
        )
        arguments = tuple(
            Argument(self._text(names[index]), self._text(types[index]), self._text(docs[index]))
            for index in range(count)
        )
        return Entry(self._text(name), self._text(doc), arguments, self._text(count_key))

    def _text(self, pointer: Any) -> str:
        data: Any = self._ffi.string(pointer) if pointer else b""
        return str(data, "utf-8", "replace")
