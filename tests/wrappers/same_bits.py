"""Seeded calls of every kernel, as a program in each language and the memory that it works on."""

from dataclasses import dataclass

import numpy as np

from opgen.targets import csharp, java
from opgen.targets.common import managed
from opgen.types.registry import DTYPES
from tests import cases

SHAPES = [(3, 5), 0, 131, ()]
LARGE = [70_000, 9]  # Enough for several threads.


@dataclass(frozen=True)
class Case:
    op: object
    arguments: dict
    on_heap: bool


class Calls:
    """Each dtype combination once in native memory and once in the language's own arrays.

    One of the two rounds stochastically. The last call has gradients of another dtype, if any may.
    """

    def __init__(self, library):
        self.library = library
        self.cases = []
        for op in library.operators:
            for number, row in enumerate(op.combinations):
                for on_heap, data in [(False, "ordinary"), (True, "special")]:
                    options = {"data": data, "stochastic": on_heap == number % 2}
                    calls = cases.calls(op, SHAPES, row, seed=(number, on_heap), **options)
                    self.cases += [Case(op, arguments, on_heap) for arguments in calls]
            self.cases += [Case(op, it, False) for it in cases.calls(op, LARGE, mixed=True)]
            for row in op.other_gradients[-1:]:
                self.cases += [Case(op, it, False) for it in cases.calls(op, SHAPES, row)]
        self.memory, self._offsets = bytearray(), {}
        for case in self.cases:
            cases.with_tensors(case.op, case.arguments, self._place)

    def _place(self, array):
        self._offsets[id(array)] = len(self.memory)
        self.memory += array.tobytes() + bytes(-array.nbytes % 8)

    def afterwards(self, case, memory):
        """The case's arguments, as they are in the memory that a program has saved."""

        def read(array):
            return np.ndarray(array.shape, array.dtype, memory, self._offsets[id(array)])

        return cases.with_tensors(case.op, case.arguments, read)

    def _given(self, case, tensor_text):
        """The fields that the call names, each with its value. Tensors are source text."""
        values = cases.with_tensors(case.op, case.arguments, tensor_text)
        for field in case.op.fields:
            if values[field.name] is not None or managed.default_of(field) is not None:
                yield field, values[field.name]

    def csharp(self):
        def call(case):
            def tensor(array):
                at, name = self._offsets[id(array)], array.dtype.name
                if case.on_heap:
                    buffer = f"memory.Copy<{DTYPES[name].element.csharp}>({at}, {array.size})"
                else:
                    dtype = f'Enum.Parse<DType>("{name}", ignoreCase: true)'
                    buffer = f"memory.Address + {at}, {array.size}, {dtype}"
                return f"Tensor.Of({buffer}).View({', '.join(map(str, array.shape))})"

            dialect, arguments = csharp.CSharp(case.op), []
            for field, value in self._given(case, tensor):
                if field in case.op.params:
                    value = dialect.literal(field, field.type, value)
                elif field.is_list:
                    value = f"[{', '.join(value)}]"
                arguments.append(f"{dialect.name(field)}: {value}")
            if it := case.arguments.get(cases.ROUNDING):
                arguments.append(f"{dialect.rounding()}: new(Step: {it.step}, Seed: {it.seed})")
            return f"    memory => Operators.{dialect.method()}({', '.join(arguments)}),\n"

        return f"""using System;
using {csharp.namespace(self.library)};

internal static class SameBits_{self.library.name}
{{
  public static void Run(string[] args) => MemoryFile.Update(args[0], [
{"".join(map(call, self.cases))}]);
}}
"""

    def java(self):
        def call(case):
            def tensor(array):
                kind = "copy" if case.on_heap else "slice"
                buffer = f"memory.{kind}({self._offsets[id(array)]}, {array.nbytes})"
                dtype, shape = array.dtype.name.upper(), ", ".join(map(str, array.shape))
                return f"Tensor.of({buffer}, DType.{dtype}).view({shape})"

            dialect, arguments, setters = java.Java(case.op), [], ""
            for field, value in self._given(case, tensor):
                if field in case.op.params:
                    value = dialect.literal(field, field.type, value)
                elif field.is_list:
                    value = f"List.of({', '.join(value)})"
                if field in managed.omittable_fields(case.op):
                    setters += f".{dialect.name(field)}({value})"
                else:
                    arguments.append(
                        f"PerEntry.of({value})" if managed.entry_type(field) else value
                    )
            if it := case.arguments.get(cases.ROUNDING):
                setters += f".{dialect.rounding()}(new Stochastic({it.step:#x}L, {it.seed:#x}L))"
            arguments += [f"new {dialect.helper()}(){setters}"] if setters else []
            return f"    memory -> Operators.{dialect.method()}({', '.join(arguments)})"

        calls = ",\n".join(map(call, self.cases))
        return f"""import java.util.List;
import {java.package(self.library)}.*;

final class SameBits_{self.library.name} {{
  public static void main(String[] args) throws Exception {{
    MemoryFile.update(args[0], List.of(
{calls}));
  }}
}}
"""
