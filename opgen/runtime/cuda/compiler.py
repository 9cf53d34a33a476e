"""Compiles a program for one architecture, and keeps the result on disk by content.

`cuda.jit` is not used: it cannot turn off fused multiply-add, and its cache misses changes to
imported helpers.
"""

import hashlib
import inspect
import json
import os
import re
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs
from cuda.bindings import nvjitlink
from numba.cuda import types
from numba.cuda.compiler import compile_cuda, kernel_fixup
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvrtc, nvvm
from numba.cuda.cudadrv.error import NvvmSupportError

from .interfaces import Program
from .requirements import advice

_ANY_CAPABILITY = (7, 5)  # Numba asks for one, but nothing that it lowers here depends on it.
IEEE = {"fma": 0, "ftz": 0, "prec_div": 1, "prec_sqrt": 1}


@dataclass(frozen=True)
class Binary:
    symbol: str
    ptx: str
    cubin: bytes
    report: str
    """What the assembler says of registers and spills."""


def compile_program(program: Program, capability: tuple[int, int]) -> Binary:
    """A cubin, since a driver refuses PTX that is newer than itself.

    It is linked from LTO IR. From PTX, the linker makes relocatable code, with more registers.
    """
    symbol, modules = _lowered(program)
    architecture = nvrtc.get_arch_option(*capability)
    lto_ir = nvvm.compile_ir(modules, arch=architecture, gen_lto=None, **IEEE)
    options = ["-arch=sm_{}{}".format(*capability), "-lto", "-no-cache"]
    # The linker generates the code, and its own default is to fuse.
    options += [f"-{name.replace('_', '-')}={value}" for name, value in IEEE.items()]
    cubin, report = _assembled(lto_ir, options)
    if re.search(r"\b[1-9]\d* bytes spill", report):  # ptxas does that to fit one more block.
        cubin, report = _assembled(lto_ir, [*options, "-Xptxas=--minnctapersm=1"])
    with _linked(lto_ir, [*options, "-ptx"]) as linker:
        return Binary(symbol, _text(linker, "linked_ptx"), cubin, report)


@cache
def _lowered(program: Program) -> tuple[str, list[str]]:
    """The kernel's symbol and its modules of LLVM IR, which serve every architecture."""
    function = program.make()
    function.__qualname__ = program.name  # This is what profilers show.
    arguments = (types.int64,) * len(inspect.signature(function).parameters)
    with global_compiler_lock:
        result = compile_cuda(function, types.void, arguments, cc=_ANY_CAPABILITY)
        library, symbol = result.library, result.fndesc.llvm_func_name
        kernel = library.get_function(symbol)
        kernel_fixup(kernel, debug=False)
        nvvm.set_launch_bounds(kernel, program.threads)
        # A function that is called from two places is listed twice, and its shared memory with it.
        return symbol, list(dict.fromkeys(library.llvm_strs))


def _assembled(lto_ir: bytes, options: list[str]) -> tuple[bytes, str]:
    with _linked(lto_ir, [*options, "-Xptxas=-v"]) as linker:
        return _output(linker, "linked_cubin"), _text(linker, "info_log")


@contextmanager
def _linked(lto_ir: bytes, options: list[str]) -> Iterator[int]:
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, lto_ir, len(lto_ir), "kernel")
        nvjitlink.complete(linker)
        yield linker
    except nvjitlink.nvJitLinkError as error:
        cause = "a kernel could not be linked. Is nvidia-nvvm newer than nvidia-nvjitlink?"
        raise RuntimeError(advice(f"{cause}\n{_text(linker, 'error_log')}")) from error
    finally:
        nvjitlink.destroy(linker)


def _output(linker: int, name: str) -> bytes:
    content = bytearray(getattr(nvjitlink, f"get_{name}_size")(linker))
    getattr(nvjitlink, f"get_{name}")(linker, content)
    return bytes(content)


def _text(linker: int, name: str) -> str:
    return _output(linker, name).rstrip(b"\0").decode()


def cached_binary(program: Program, capability: tuple[int, int]) -> Binary:
    try:
        content = f"{_toolchain()} {capability} {program.name}".encode()
        generated = b"".join(path.read_bytes() for path in program.sources)
        key = hashlib.sha256(content + generated).hexdigest()
    except OSError:  # The sources of `opgen.load` are in the cache, which may have been deleted.
        return compile_program(program, capability)
    folder = Path(os.environ.get("OPGEN_CACHE_DIR") or platformdirs.user_cache_dir("opgen"), "cuda")
    path = folder / f"{key}.json"
    with suppress(OSError, TypeError, ValueError):  # What is missing or damaged is compiled again.
        symbol, ptx, cubin, report, checksum = json.loads(path.read_bytes())
        if checksum == _checksum([key, symbol, ptx, cubin, report]):
            return Binary(symbol, ptx, b64decode(cubin), report)

    binary = compile_program(program, capability)
    fields = [binary.symbol, binary.ptx, b64encode(binary.cubin).decode(), binary.report]
    with suppress(OSError):  # A read-only home folder costs time, not the call.
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as aside:
            staged = Path(aside, "kernel")
            staged.write_text(json.dumps([*fields, _checksum([key, *fields])]), "ascii")
            staged.replace(path)
    return binary


def _checksum(fields: list[str]) -> str:
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


@cache
def _toolchain() -> str:
    """Everything but the generated files that has a say in the code."""
    here = Path(__file__).parent
    sources = [here.parent / "tables.py", here.parent / "blocks.py", *sorted(here.glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    try:
        libraries = nvvm.NVVM().get_version(), nvjitlink.version(), nvrtc.get_supported_ccs()
    except (NvvmSupportError, RuntimeError) as error:  # A shared library is missing.
        raise ImportError(advice(error)) from error
    return f"{digest} {version('numba')} {version('numba-cuda')} {libraries}"
