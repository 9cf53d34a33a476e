"""Turns calls into the files that programs/driver.c reads, and its files back into results.

The driver's code for each operator is written from the spec model, so a new spec needs no new test.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from opgen.targets.c import names
from opgen.types.registry import DTYPES, SCALARS, Family, Scalar
from opgen.types.tree import Enum, List, Optional, Shape, Tensor, Tuple, spell, tag
from tests.cases import ROUNDING

_FORMATS = {
    "bool": "i",
    "int32": "i",
    "int64": "q",
    "uint32": "I",
    "uint64": "Q",
    "float": "f",
    "double": "d",
}


def calls_header(library):
    """calls.h: a reader for each type, and a function that reads and makes each operator's call."""
    lines = [f"NUMBER_READER(read_{name}, {SCALARS[name].spelling.c})" for name in _FORMATS]
    for type_ in names.composites(library):
        head = f"read_{tag(type_)}, {spell(type_, 'c', library.name)}"
        if isinstance(type_, Optional):
            lines.append(f"OPTIONAL_READER({head}, read_{tag(type_.item)})")
        else:
            item = spell(type_.item, "c", library.name)
            lines.append(f"SPAN_READER({head}, {item}, read_{tag(type_.item)})")
    for op in library.operators:
        lines += [
            f"static int32_t call_{op.name}(void) {{",
            f"  {names.struct(library, op)} args = {names.macro(library, op.name, 'args_init')};",
            *(f"  if (word()) read_{tag(f.type)}(&args.{names.member(f)});" for f in op.fields),
            f"  return word() ? call_stochastically(&args) : {names.function(library, op)}(&args);",
            "}",
        ]
    table = ", ".join(f"call_{op.name}" for op in library.operators)
    return "\n".join([*lines, f"static int32_t (*const CALLS[])(void) = {{{table}}};", ""])


@dataclass(frozen=True)
class Outcome:
    report: dict[str, list[str]]
    arguments: list[dict]
    """Each call's arguments, as the library left them."""


class Script:
    """One run of the driver. `calls` pairs operators with arguments as tests/cases.py has them."""

    def __init__(self, library, byte_order, calls, *, mode="", instruction_set="", threads=1):
        self._order = byte_order
        self._calls = calls
        self._script = bytearray()
        self._memory = bytearray()
        self._offsets = {}
        self._text(mode)
        self._text(instruction_set)
        self._words(threads)
        index = {op.name: number for number, op in enumerate(library.operators)}
        for op, arguments in calls:
            self._words(index[op.name])
            for field in op.fields:
                self._words(field.name in arguments)
                if field.name in arguments:
                    self._value(field.type, arguments[field.name])
            self._words(ROUNDING in arguments)
            if rounding := arguments.get(ROUNDING):
                self._value(SCALARS["uint64"], rounding.seed)
                self._value(SCALARS["uint64"], rounding.step)

    def write(self, folder):
        (folder / "script").write_bytes(self._script)
        (folder / "memory").write_bytes(self._memory)

    def read(self, folder):
        report = defaultdict(list)
        strings = (folder / "report").read_bytes().decode().split("\0")[:-1]
        for key, value in zip(strings[::2], strings[1::2], strict=True):
            report[key].append(value)
        memory = (folder / "memory").read_bytes()

        def afterwards(value):
            if isinstance(value, np.ndarray):
                return self._view(memory, value).astype(f"u{value.itemsize}").view(value.dtype)
            return [afterwards(item) for item in value] if isinstance(value, list) else value

        arguments = [{k: afterwards(v) for k, v in given.items()} for _, given in self._calls]
        return Outcome(report, arguments)

    def _bytes(self, data):
        self._script += data + bytes(-len(data) % 8)

    def _words(self, *values):
        self._bytes(struct.pack(f"{self._order}{len(values)}q", *values))

    def _text(self, text):
        data = text.encode() + b"\0"
        self._words(len(data))
        self._bytes(data)

    def _value(self, type_, value):
        match type_:
            case Optional(item):
                self._words(value is not None)
                if value is not None:
                    self._value(item, value)
            case Tuple() | Shape() | List():
                self._words(len(value))
                for item in value:
                    self._value(type_.item, item)
            case Tensor():
                self._tensor(value)
            case Enum(members):
                self._value(SCALARS["int32"], members.index(value))
            case Scalar(family=Family.TEXT):
                self._text(value)
            case Scalar(name):
                self._bytes(struct.pack(self._order + _FORMATS[name], value))

    def _tensor(self, array):
        """An array keeps its strides, and one that is given twice is in memory once."""
        if id(array) not in self._offsets:
            spans = [step * (n - 1) for step, n in zip(array.strides, array.shape, strict=True)]
            self._offsets[id(array)] = len(self._memory) - sum(s for s in spans if s < 0)
            self._memory += bytes((sum(map(abs, spans)) // 8 + 1) * 8)
            self._view(self._memory, array)[...] = array.view(f"u{array.itemsize}")
        dtype = DTYPES[array.dtype.name]
        self._words(self._offsets[id(array)], dtype.dlpack_code, dtype.bits, array.ndim)
        self._words(*array.shape, *(step // array.itemsize for step in array.strides))

    def _view(self, memory, array):
        bits = f"{self._order}u{array.itemsize}"
        return np.ndarray(array.shape, bits, memory, self._offsets[id(array)], array.strides)
