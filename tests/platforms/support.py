"""The libraries under test, the calls made of them, and a driver that is ready to run."""

import shutil
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from opgen.commands import output
from opgen.commands.pipeline import generate_files, read_specs
from opgen.commands.verification.axes import sizes_to_try
from opgen.commands.verification.backends import instruction_sets
from opgen.kernel.order import CHUNK, LANES
from opgen.model.library import Library
from tests import cases
from tests.platforms.script import Script, calls_header
from tests.platforms.toolchains import Platform, run
from tests.sampling import sample

SIZES = (1, 2, 3, 7, 8, 15, 16, 17, 0, 33, 127, 129, LANES + 1, CHUNK + 5)
THREADED_SIZE = 17 * CHUNK + 3


@dataclass(frozen=True)
class Source:
    """Spec files, gathered into one library with the bundled one's name, and its generated code."""

    specs: Path
    generated: Path
    library: Library

    @classmethod
    def of(cls, files, folder, only=None):
        """`only` names the operators to keep, if not all."""
        specs, generated = folder / "specs", folder / "generated"
        specs.mkdir()
        types = {}
        for file in files:
            if file.name == "library.yaml":
                types |= yaml.safe_load(file.read_bytes()).get("types", {})
            elif file.name == "impl":
                shutil.copytree(file, specs / "impl", dirs_exist_ok=True)
            else:
                documents = file.read_text("utf-8").split("---\n")
                kept = [it for it in documents if not only or yaml.safe_load(it)["op"] in only]
                (specs / f"{file.parent.name}_{file.name}").write_text("---\n".join(kept), "utf-8")
        head = {"library": "optimops", "types": types}
        (specs / "library.yaml").write_text(yaml.safe_dump(head, sort_keys=False))
        library = read_specs(specs)
        assert not only or {op.name for op in library.operators} == only
        output.apply(output.compare(generated, generate_files(library, ["c", "cpp"])))
        (generated / "calls.h").write_text(calls_header(library))
        return cls(specs, generated, library)

    def __getitem__(self, name):
        return next(op for op in self.library.operators if op.name == name)

    def _batch(self, calls_of):
        operators = [op for op in self.library.operators if op.has_kernel]
        return Batch([(op, arguments) for op in operators for arguments in calls_of(op)])

    @cached_property
    def small_calls(self):
        """Every dtype combination, kind of data and rounding; mixed dtypes; strides; absences."""

        def calls_of(op):
            for row, combination in enumerate(op.combinations):
                for kind, data in enumerate(cases.DATA):
                    yield from cases.calls(op, SIZES, combination, seed=3 * row + kind, data=data)
                    if op.can_round_stochastically:
                        options = {"seed": row, "data": data, "stochastic": True}
                        yield from cases.calls(op, [7, 129, LANES + 1], combination, **options)
            for combination in op.other_gradients:
                yield from cases.calls(op, [33], combination, stochastic=True)
            yield from cases.calls(op, range(30, 46), mixed=True)
            if op.has_axes:
                yield from cases.calls(op, sizes_to_try(op))
            for arguments in cases.calls(op, [(5, 7), (67, 65)]):
                yield {name: _strided(value) for name, value in arguments.items()}
            for combination in op.combinations:
                for arguments in cases.calls(op, [33, 5], combination):
                    yield from without_optional_tensors(op, arguments)

        return self._batch(calls_of)

    @cached_property
    def threaded_calls(self):
        """Some dtype combinations of each operator, with enough elements to wake the threads."""

        def calls_of(op):
            if op.has_axes:
                yield from cases.calls(op, sample(sizes_to_try(op, large=True), 3, seed=op.name))
            for combination in sample(op.combinations, 2, seed=op.name):
                yield cases.build(op, _threaded_sizes(op), combination)
            if op.can_round_stochastically:  # Blocks come last.
                yield cases.build(op, _threaded_sizes(op), op.combinations[-1], stochastic=True)

        return self._batch(calls_of)

    @cached_property
    def mode_calls(self):
        """Some small calls, and threaded ones on subnormals: each thread has its own mode."""
        threaded = self._batch(lambda op: [cases.build(op, _threaded_sizes(op), data="tiny")])
        small = sample(self.small_calls.calls, len(self.small_calls.calls) // 3, seed=0)
        return Batch(small + threaded.calls)


def without_optional_tensors(op, arguments):
    """The call without each of its optional tensors in turn, then without them all."""
    optional = tuple(tensor.name for tensor in op.tensors if tensor.optional)
    for absent in dict.fromkeys([*zip(optional), optional] if optional else []):
        off = {when.name: 0 for tensor, when in op.switches.items() if tensor.name in absent}
        yield deepcopy(arguments) | dict.fromkeys(absent) | off


def _threaded_sizes(op):
    size = THREADED_SIZE // 6 if op.has_axes else THREADED_SIZE  # The other axes are 2 and 3.
    return [size, 0, 5] if op.has_lists else [size]


def _strided(value):
    """Matrices and larger, with their rows reversed and gaps between their elements."""
    if isinstance(value, list):
        return [_strided(item) for item in value]
    is_matrix = isinstance(value, np.ndarray) and value.ndim >= 2
    return np.repeat(value, 2, axis=1)[::-1, ::2] if is_matrix else value


@dataclass(frozen=True)
class Batch:
    calls: list

    @cached_property
    def expected(self):
        return [cases.evaluated(op, arguments) for op, arguments in self.calls]


@dataclass(frozen=True)
class Driver:
    platform: Platform
    source: Source
    program: Path
    environment: dict[str, str] | None

    def run(self, calls=(), **settings):
        script = Script(self.source.library, self.platform.byte_order, calls, **settings)
        with TemporaryDirectory(dir=self.program.parent) as folder:
            script.write(Path(folder))
            run(*self.platform.runner, self.program, cwd=folder, env=self.environment)
            return script.read(Path(folder))

    def check(self, batch, **settings):
        """Asserts that every call gives the bits of the NumPy evaluation. Returns the report."""
        outcome = self.run(batch.calls, **settings)
        assert outcome.report["message"] == []
        assert outcome.report["status"] == ["0"] * len(batch.calls)
        assert outcome.report["mode"] == ["restored"] * len(batch.calls)
        for (op, _), got, want in zip(batch.calls, outcome.arguments, batch.expected, strict=True):
            cases.assert_same_tensors(op, got, want)
        return outcome.report

    @property
    def instruction_sets(self):
        found = self.run().report["instruction set"]
        return self.platform.instruction_sets or tuple(instruction_sets(*found))
