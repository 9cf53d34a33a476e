"""What the targets are given: operators, each a signature with its implementation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from pathlib import Path

from opgen.diagnostics import Span
from opgen.kernel.graph import Extent
from opgen.kernel.passes import Kernel
from opgen.spec.model import Access, Optimizer, Param, Signature, TensorField
from opgen.types.registry import Dtype


class Implementation(StrEnum):
    """Whose code runs a library's operators."""

    OPGEN = auto()
    """What opgen generates: kernels, and hand-written code behind its checks."""
    MXNET = auto()

    @property
    def owner(self) -> str:
        return {Implementation.OPGEN: "opgen", Implementation.MXNET: "MXNet"}[self]


@dataclass(frozen=True, kw_only=True)
class Operator(Signature):
    origin: str
    """The name of its spec file."""
    kernel: Kernel | None
    """None for a hand-written operator, and for another library's."""
    optimizer: Optimizer | None = None
    class_kernel: Kernel | None = None
    """What the optimizer classes run instead, if there are master copies to keep up to date."""
    class_suffix: str = "_in_class"
    """What that kernel's name has after the operator's."""

    @property
    def in_class(self) -> Operator:
        """The operator as the optimizer classes run it. It takes the same arguments."""
        if self.class_kernel is None:
            return self
        name = self.name + self.class_suffix
        return replace(self, name=name, kernel=self.class_kernel, class_kernel=None)

    @property
    def bit_exact(self) -> bool:
        return self.kernel is not None and self.kernel.bit_exact

    @property
    def switches(self) -> dict[TensorField, Param]:
        """The optional tensors that are given just when a parameter is true or non-zero."""
        states = self.optimizer.states if self.optimizer else ()
        return {state.tensor: state.when for state in states if state.when}

    def extent(self, tensor: TensorField) -> Extent | None:
        """What the tensor holds one value for; None if a hand-written operator leaves it open."""
        if self.kernel:
            return self.kernel.extents[tensor.name]
        return Extent.ENTRY if tensor.per_entry else None

    def precision(self, combination: Sequence[Dtype | None], optionals: bool = True) -> str:
        """The dtype in which a kernel computes an entry, with all optional tensors or with none."""
        pairs = zip(self.tensors, combination, strict=True)
        present = ((tensor, dtype) for tensor, dtype in pairs if optionals or not tensor.optional)
        wide = any(d and d.bits == 64 for t, d in present if self.extent(t) is Extent.ELEMENT)
        return "float64" if wide else "float32"

    def model_of(self, tensor: TensorField) -> TensorField | None:
        """The input after which an `out` tensor is allocated; None if the caller must pass it."""
        if tensor.access is not Access.OUT or tensor.optional:
            return None
        inputs = [t for t in self.tensors if t.access is not Access.OUT and not t.optional]
        if tensor.like:
            return next(t for t in inputs if t.name == tensor.like)
        if self.kernel:
            return next((t for t in inputs if self.extent(t) is Extent.ELEMENT), None)
        return next((t for t in inputs if t.is_list), None) if tensor.per_entry else None


@dataclass(frozen=True)
class HandWritten:
    """The code in a spec folder's `impl/`. Paths are relative to that."""

    files: Mapping[str, str] = field(default_factory=dict)
    c: Mapping[str, str] = field(default_factory=dict)
    """The file that has each operator's C or C++ function."""
    cuda: Mapping[str, str] = field(default_factory=dict)
    """The file that has each operator's Numba launcher."""


@dataclass(frozen=True, kw_only=True)
class Library:
    name: str = "ops"
    version: str = "0.1.0"
    doc: str = ""
    implementation: Implementation = Implementation.OPGEN
    operators: tuple[Operator, ...] = ()
    hand_written: HandWritten = field(default_factory=HandWritten, compare=False)
    span: Span = field(compare=False, repr=False)
    sources: tuple[Path, ...] = field(compare=False, repr=False)
    """The files and folders that it was read from."""

    @property
    def is_foreign(self) -> bool:
        """Whether another library implements the operators, so that there is nothing to build."""
        return self.implementation is not Implementation.OPGEN

    @property
    def with_variants(self) -> tuple[Operator, ...]:
        """The native library's table: the operators, then those that only optimizer classes run."""
        return (*self.operators, *(op.in_class for op in self.operators if op.class_kernel))

    @property
    def optimizers(self) -> list[tuple[Operator, Optimizer]]:
        return [(op, op.optimizer) for op in self.operators if op.optimizer]
