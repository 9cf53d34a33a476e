"""Loads the native library, and turns its statuses into exceptions."""

import importlib.util
import sys
from functools import cache
from pathlib import Path
from typing import Any

import cffi

from .tables import DIGESTS, LIBRARY, Status

PACKAGE = __name__.rsplit(".", 2)[0]

ffi: Any = cffi.FFI()
ffi.cdef(f"""
typedef struct {{ int32_t type, id; }} og_device;
typedef struct {{ uint8_t code, bits; uint16_t lanes; }} og_dtype;
typedef struct {{
  uintptr_t data; og_device device; int32_t ndim; og_dtype dtype;
  int64_t *shape, *strides; uint64_t byte_offset;
}} og_tensor, {LIBRARY}_tensor;
typedef struct {{
  int64_t entries, rows, columns, slot_count; int64_t *table; double *slots; og_device device;
}} og_plan;
typedef struct {{
  uintptr_t *objects; int64_t count; og_tensor *tensors; int64_t *sizes; int64_t room;
}} og_reading;
typedef struct {{
  int64_t header_size, required_flags, dtype_count; uintptr_t *dtype_objects; og_dtype *dtypes;
}} og_numpy_rules;

const char *{LIBRARY}_last_error(void);
int32_t {LIBRARY}_set_num_threads(int32_t);
int32_t {LIBRARY}_get_num_threads(void);
int32_t {LIBRARY}_set_instruction_set(const char *);
const char *{LIBRARY}_get_instruction_set(void);

const char **og_python_digests(void);
int32_t og_python_plan(int32_t, const void *, og_plan **);
int32_t og_python_plan_params(og_plan *);
int32_t og_python_run(og_plan *);
int32_t og_python_needs(const og_plan *, int32_t);
void og_python_waive_bounds(og_plan *, const bool *);
int32_t og_python_check_overlap(og_plan **, int64_t **, int64_t);
void og_python_free(og_plan *);
uint64_t og_python_enter_ieee(void);
void og_python_leave_ieee(uint64_t);
int32_t og_python_read_numpy(const og_reading *, const void *);
int32_t og_python_read_exchanged(const og_reading *, const void *);
int32_t og_python_all_within(const og_reading *, const int64_t *, const int64_t *);
""")

_REBUILD = "build it with 'pip install' of the generated folder, or however it was installed"
_EXCEPTIONS: dict[int, type[Exception]] = {
    Status.BAD_VALUE: ValueError,
    Status.BAD_TYPE: TypeError,
    Status.NOT_IMPLEMENTED: NotImplementedError,
    Status.OUT_OF_MEMORY: MemoryError,
}


def _open() -> Any:
    # An editable install has its Python in one folder of the path and its library in another.
    folders = list(sys.modules[PACKAGE].__path__)
    found = [path for folder in folders for path in Path(folder).glob("_native.*")]
    if not found:
        raise ImportError(f"{LIBRARY}: no native library in {', '.join(folders)}; {_REBUILD}")
    try:
        library = ffi.dlopen(str(found[0]))
    except OSError as error:
        raise ImportError(f"{LIBRARY}: {error}") from None

    built: dict[str, str] = {}
    lines = library.og_python_digests()
    while line := lines[len(built)]:
        name, built[name] = ffi.string(line).decode().split()
    if differing := [name for name in DIGESTS | built if DIGESTS.get(name) != built.get(name)]:
        raise ImportError(
            f"{LIBRARY}: {found[0]} was built from other sources than the Python beside it "
            f"(they differ in {', '.join(differing)}); {_REBUILD}"
        )
    return library


lib = _open()


def public(name: str) -> Any:
    """A function of the public C API, by its name without the prefix."""
    return getattr(lib, f"{LIBRARY}_{name}")


def check(status: int) -> None:
    if status != Status.OK:
        message = ffi.string(public("last_error")()).decode(errors="replace")
        raise _EXCEPTIONS.get(status, RuntimeError)(message)


@cache
def cuda_module(name: str) -> Any:
    """A module of the CUDA back end, which is a target of its own and slow to import."""
    if not importlib.util.find_spec(f"{PACKAGE}._kernels"):
        raise NotImplementedError(f"{LIBRARY} was generated without the cuda target")
    return importlib.import_module(f"{PACKAGE}._runtime.cuda.{name}")


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))
