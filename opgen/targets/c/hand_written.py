"""The files that bring an author's C and C++ into the library."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial

from opgen.model.library import Library
from opgen.spec.implementations import C_SOURCES, CPP_SOURCES, c_function
from opgen.targets.c import names
from opgen.targets.common.base import File, render
from opgen.types.registry import DTYPES


def has_cpp(library: Library) -> bool:
    return any(name.endswith(CPP_SOURCES) for name in _own(library))


def _own(library: Library) -> dict[str, str]:
    """The C and C++ files, if any operator has its function among them."""
    items = library.hand_written.files.items() if library.hand_written.c else ()
    return {name: text for name, text in items if not name.endswith(".py")}


def files(library: Library) -> Iterator[File]:
    view = {"lib": library.name, "LIB": library.name.upper()}
    operators = [op for op in library.operators if not op.has_kernel]
    if functions := {c_function(library, op): names.struct(library, op) for op in operators}:
        make = partial(render, "c/impl.h", **view, functions=functions, dtypes=DTYPES.values())
        yield File(f"src/{library.name}_impl.h", make)
    if has_cpp(library):
        yield File("src/guard.cpp", partial(render, "c/guard.cpp", **view))
    for name, text in _own(library).items():
        # The compiler's messages then count lines as the author's editor does.
        copy = f"#line 1 {names.string(f'impl/{name}')}\n{text.removesuffix(chr(10))}\n"
        yield File(f"src/impl/{name}", partial(str, copy), f"impl/{name}")


def cmake_sources(own: Iterable[File]) -> list[str]:
    paths = [file.path for file in own if file.path.endswith((*C_SOURCES, *CPP_SOURCES))]
    return [re.sub(r"[^\w./-]", r"\\\g<0>", path) for path in paths]
