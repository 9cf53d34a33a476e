"""Compiles a program for one architecture, and keeps the result on disk by content.

`cuda.jit` is not used: it cannot turn off fused multiply-add, and its cache misses changes to
imported helpers.
"""

import hashlib
import inspect
import json
import os
import tempfile
from base64 import b64decode, b64encode
from contextlib import suppress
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

from ..tables import LIBRARY
from .programs import Program

IEEE = {"opt": 3, "fma": 0, "ftz": 0, "prec_div": 1, "prec_sqrt": 1}


@dataclass(frozen=True)
class Binary:
    symbol: str
    ptx: str
    cubin: bytes
    report: str
    """What the assembler says of registers and spills."""


def compile_program(program: Program, capability: tuple[int, int]) -> Binary:
    function = program.make()
    function.__qualname__ = program.name  # This is what profilers show.
    arguments = (types.int64,) * len(inspect.signature(function).parameters)
    with global_compiler_lock:
        result = compile_cuda(function, types.void, arguments, cc=capability)
        library, symbol = result.library, result.fndesc.llvm_func_name
        kernel = library.get_function(symbol)
        kernel_fixup(kernel, debug=False)
        nvvm.set_launch_bounds(kernel, program.threads)
        # A function that is called from two places is listed twice, and its shared memory with it.
        modules = list(dict.fromkeys(library.llvm_strs))
    ptx = nvvm.compile_ir(modules, arch=nvrtc.get_arch_option(*capability), **IEEE).rstrip(b"\0")
    return Binary(symbol, ptx.decode(), *_assembled(ptx, capability))


def _assembled(ptx: bytes, capability: tuple[int, int]) -> tuple[bytes, str]:
    """A cubin, since a driver refuses PTX that is newer than itself."""
    options = ["-arch=sm_{}{}".format(*capability), "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), "kernel")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        report = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, report)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise RuntimeError(
            f"{LIBRARY}: a CUDA kernel could not be assembled. Is the package nvidia-nvvm newer "
            f"than nvidia-nvjitlink? Install one version of both.\n{log.decode().strip(chr(0))}"
        ) from error
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin), report.decode()


def cached_binary(program: Program, capability: tuple[int, int]) -> Binary:
    try:
        content = f"{_toolchain()} {capability} {program.name}".encode()
        key = hashlib.sha256(content + program.source.read_bytes()).hexdigest()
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
    """Everything but the generated file that has a say in the code."""
    here = Path(__file__).parent
    sources = [here.parent / "tables.py", *sorted(here.glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest} {version('numba')} {version('numba-cuda')} {nvvm.NVVM().get_version()}"
