"""One tensor argument of a call, kept described for C."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any, Literal

from .frameworks import framework_of, is_tensor, require_mutable
from .native import address_of, ffi
from .refusals import Refusal, wrong_type
from .tables import DTYPES
from .values import is_sequence
from .views import Framework, Reader, View

_UNCHANGED, _CHANGED, _NOT_READ = range(3)
_DTYPE_NAMES = {layout: name for name, layout in DTYPES.items()}


@dataclass(frozen=True)
class Field:
    name: str
    member: str
    """Its name in the C struct."""

    @property
    def keyword(self) -> str:
        return self.name + "_" * (iskeyword(self.name) or self.name == "self")


@dataclass(frozen=True)
class TensorField(Field):
    access: Literal["in", "inout", "out"]
    extent: Literal["element", "entry", "call", "any"]
    is_list: bool = False
    optional: bool = False
    model: int | None = None
    """The field after which it is allocated, unless it is passed."""


class Tensors:
    """The tensor or list of tensors that was given for a field."""

    def __init__(self, field: TensorField) -> None:
        self.field = field
        self._readable: object = None
        """The number and types of the objects that the native reader is set up for."""
        self._ids: list[int] = []
        self._is_new = False
        self._is_still_valid: Callable[[], bool] | None = None
        self.release()

    def release(self) -> None:
        self.objects: list[Any] = []
        self.by_framework: dict[Framework, list[Any]] = {}
        self.views: list[View] = []
        """Empty while the native reader describes them."""

    def hold(self, value: Any) -> None:
        field = self.field
        if field.is_list and (is_tensor(value) or not is_sequence(value)):
            raise wrong_type(value, "a list of tensors")
        self.release()
        self.objects = list(value) if field.is_list else [value]
        ids, types = list(map(id, self.objects)), set(map(type, self.objects))
        if (len(ids), types) == self._readable:
            self.by_framework[framework_of(self.objects[0])] = self.objects
            if ids != self._ids:
                self._is_still_valid, self._ids = None, []
                self._memory[0][0 : len(ids)] = ids
                self._ids = ids
            return

        self._readable, self._ids, self._is_new, self._is_still_valid = None, ids, True, None
        self._table = ffi.new("og_tensor[]", len(self.objects))
        self._sizes: list[Any] = []
        self._dtypes: list[str] | None = None

        self._reader: Reader | None = None
        if self.objects and is_tensor(self.objects[0]):
            framework = framework_of(self.objects[0])
            self._reader = framework.reader(types, field.access != "in")
        if self._reader:
            self.by_framework[framework] = self.objects
            room = 12 * len(self.objects) + 128  # Lists of higher rank than 6 are read one by one.
            self._memory: tuple[Any, Any] = (
                ffi.new("uintptr_t[]", ids),
                ffi.new("int64_t[]", room),
            )
            fields = [self._memory[0], len(self.objects), self._table, self._memory[1], room]
            self._reading = ffi.new("og_reading *", fields)
            self._reading_address = address_of(self._reading)
            self._readable = len(ids), types
        else:
            for tensor, framework in self._each(framework_of):
                self.by_framework.setdefault(framework, []).append(tensor)

    def require_mutable(self) -> None:
        if any(framework.immutable for framework in self.by_framework):
            list(self._each(require_mutable))

    def name_of(self, tensor: object) -> str:
        position = list(map(id, self.objects)).index(id(tensor))
        return f"{self.field.name}[{position}]" if self.field.is_list else self.field.name

    @property
    def value(self) -> Any:
        return list(self.objects) if self.field.is_list else self.objects[0]

    def initializer(self) -> Any:
        """What cffi assigns to the field's member of the struct."""
        value = [self._table, len(self.objects)] if self.field.is_list else self._table[0]
        return [1, value] if self.field.optional else value

    def dtypes(self) -> list[str]:
        if self._dtypes is None:
            self._dtypes = [_DTYPE_NAMES[t.dtype.code, t.dtype.bits] for t in self._table]
        return self._dtypes

    def refresh(self, force: bool) -> bool:
        """Look at the tensors again, and say whether any has changed since the last look.

        `force` says that the last look may not have been completed.
        """
        force, self._is_new = force or self._is_new, False
        if self._reader:
            try:
                outcome = self._reader(self._reading_address)
            except (RuntimeError, BufferError):  # Below, the cause is put into our own words.
                outcome = _NOT_READ
            changed = force or outcome != _UNCHANGED
            if not changed and self._is_still_valid and self._is_still_valid():
                return False
            self._dtypes = self._is_still_valid = None
            (framework,) = self.by_framework
            if outcome != _NOT_READ:
                self._is_still_valid = framework.validate_storage(self.objects, self._reading)
            if self._is_still_valid:
                self.views = []
                return changed
            force = True

        views = [view for _, view in self._each(self._describe)]
        changed = force or [view[:5] for view in views] != [view[:5] for view in self.views]
        self.views = views
        if changed:
            self._dtypes = None
            self._sizes = [ffi.new("int64_t[]", v.shape + (v.strides or ())) for v in views]
            for index, (view, sizes) in enumerate(zip(views, self._sizes, strict=True)):
                rank, dtype = len(view.shape), (*DTYPES[view.dtype], 1)
                strides = ffi.NULL if view.strides is None else sizes + rank
                self._table[index] = (view.address, view.device, rank, dtype, sizes, strides, 0)
        return changed

    def _describe(self, tensor: object) -> View:
        view = framework_of(tensor).describe(tensor)
        if self.field.access != "in" and not view.writable:
            raise Refusal(ValueError, "is written, but is read-only")
        return view

    def _each(self, function: Any) -> Iterator[tuple[Any, Any]]:
        for index, tensor in enumerate(self.objects):
            try:
                yield tensor, function(tensor)
            except Refusal as refusal:
                raise (refusal.at(index) if self.field.is_list else refusal) from None
