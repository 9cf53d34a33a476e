"""A call from Python: fill the C struct, have C plan it, and run the plan on its device."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import gradients
from .native import check, cuda_module, ffi, lib
from .outputs import allocate
from .refusals import Refusal
from .tensors import Field, TensorField, Tensors
from .values import Converter
from .views import CPU

__all__ = ["Call", "Operator", "Param", "TensorField"]


@dataclass(frozen=True)
class Param(Field):
    converter: Converter


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    index: int
    struct: str
    fingerprint: int
    tensors: Sequence[TensorField]
    params: Sequence[Param]
    combinations: Sequence[tuple[str | None, ...]]
    has_kernel: bool = True
    launcher: str | None = None
    """The module and name of a hand-written function for CUDA."""

    def call(self, tensors: Sequence[object], values: Sequence[object]) -> Any:
        return Call(self, tensors)(values)

    def bind(self, tensors: Sequence[object]) -> Call:
        call = Call(self, tensors)
        call.plan()  # Bad tensors are refused now, not at the first step.
        _BOUND.add(call)
        return call


class Call:
    """An operator with its tensors. The plan is kept for as long as they stay as they are."""

    def __init__(
        self, op: Operator, tensors: Sequence[object], private: Collection[int] = ()
    ) -> None:
        """`private` are the fields that autograd has never seen, and need not hear of."""
        self._op, self._private = op, private
        self._args = ffi.new(f"{op.struct} *", [op.fingerprint])
        self.start_afresh()
        self._given: dict[int, Tensors] = {}
        self._to_allocate: list[int] = []
        for column, (field, value) in enumerate(zip(op.tensors, tensors, strict=True)):
            if value is None and field.model is not None:
                self._to_allocate.append(column)
            elif value is not None or not field.optional:
                self._given[column] = Tensors(field)
        self.hold(tensors)

    def hold(self, tensors: Sequence[object]) -> None:
        """Take other tensors for the same fields."""
        for column, given in self._given.items():
            try:
                given.hold(tensors[column])
                if given.field.access != "in":
                    given.require_mutable()
            except Refusal as refusal:
                raise refusal.about(f"{self._op.name}: {given.field.name}") from None

    def release(self) -> None:
        """Let go of the tensors until `hold`. The plan is kept, in case the same ones come back."""
        for given in self._given.values():
            given.release()

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._plan: Any = None
        self._launcher: Any = None

    def __call__(self, values: Sequence[object]) -> Any:
        with self._lock:
            return self.prepare(values).run()

    def prepare(self, values: Sequence[object]) -> Prepared:
        """All of a call but its work, for a caller that has this object to itself."""
        return Prepared(self, *self.plan(), self._set_params(values))

    def run(self, plan: Any, arguments: dict[int, Tensors]) -> Any:
        public = [tensors for column, tensors in arguments.items() if column not in self._private]
        if activations := gradients.activations_among(public):
            check(lib.og_python_plan_params(plan))  # A refused call leaves the graph alone.
            gradients.report_cut(self._op.name, public, activations)

        if plan.device.type == CPU:
            check(lib.og_python_run(plan))
        else:
            check(lib.og_python_plan_params(plan))
            self._launch(plan, arguments)

        for tensors in public:
            if tensors.field.access != "in":
                for framework, objects in tensors.by_framework.items():
                    framework.note_writes(objects)
        outputs = [
            arguments[column].value if column in arguments else None
            for column, field in enumerate(self._op.tensors)
            if field.access == "out"
        ]
        return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None

    def plan(self) -> tuple[Any, dict[int, Tensors]]:
        """The native plan for the tensors as they are now, and those tensors by field."""
        op = self._op
        # Put back only at the end, so that an exception cannot leave a stale plan behind.
        plan, self._plan = self._plan, None
        arguments, changed = dict(self._given), plan is None
        try:
            for tensors in self._given.values():
                field = tensors.field
                changed |= tensors.refresh(force=plan is None)
            for column in self._to_allocate:
                field = op.tensors[column]
                allocated = allocate(column, field, arguments, op.combinations)
                arguments[column] = Tensors(field)
                arguments[column].hold(allocated)
                changed |= arguments[column].refresh(force=True)
        except Refusal as refusal:
            raise refusal.about(f"{op.name}: {field.name}") from None

        if changed:
            for tensors in arguments.values():
                setattr(self._args, tensors.field.member, tensors.initializer())
            handle = ffi.new("og_plan **")
            status = lib.og_python_plan(op.index, self._args, handle)
            plan = ffi.gc(handle[0], lib.og_python_free)
            check(status)
        self._plan = plan
        return plan, arguments

    def _set_params(self, values: Sequence[object]) -> list[object]:
        """Fill in the struct, and return the memory that it now points to."""
        keep: list[object] = []
        mode = lib.og_python_enter_ieee()
        try:
            for param, value in zip(self._op.params, values, strict=True):
                setattr(self._args, param.member, param.converter.convert(value, keep))
        except Refusal as refusal:
            raise refusal.about(f"{self._op.name}: {param.name}") from None
        finally:
            lib.og_python_leave_ieee(mode)
        return keep

    def _launch(self, plan: Any, arguments: dict[int, Tensors]) -> None:
        if self._launcher is None and not self._op.has_kernel:
            self._launcher = cuda_module("hand_written").Launcher(self._op, self._args)
        elif self._launcher is None:
            absent = frozenset(range(len(self._op.tensors))).difference(arguments)
            self._launcher = cuda_module("launcher").Launcher(self._op, absent)
        self._launcher.run(plan, arguments.values())


class Prepared(NamedTuple):
    call: Call
    plan: Any
    arguments: dict[int, Tensors]
    memory: list[object]
    """What the parameters point to."""

    def check(self) -> None:
        """Raise what `run` would for bad parameters, and settle which steps they need."""
        check(lib.og_python_plan_params(self.plan))

    @property
    def takes_reduction(self) -> bool:
        return bool(lib.og_python_needs(self.plan, False))

    @property
    def takes_total(self) -> bool:
        return bool(lib.og_python_needs(self.plan, True))

    def run(self) -> Any:
        return self.call.run(self.plan, self.arguments)


def _after_fork() -> None:
    """Another thread may have been inside a bound call, and does not exist in the child."""
    for call in _BOUND:
        call.start_afresh()


_BOUND: weakref.WeakSet[Call] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
