"""`opgen stub`: the files from which an author starts a hand-written operator."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.model.description import signature_text
from opgen.model.library import Library, Operator
from opgen.model.naming import PYTHON_FIELDS, Locals
from opgen.model.signature import Access, Field, Param, TensorField
from opgen.spec.implementations import CPP_SOURCES, FOLDER, c_function, stamp
from opgen.targets.c import names
from opgen.targets.common.base import WIDTH, render, sentences, wrap
from opgen.targets.common.python_text import docstring, literal
from opgen.targets.cuda import launcher_parameters
from opgen.types.registry import Dtype, Family, Scalar
from opgen.types.tree import Enum, Shape, Tensor, Tuple, innermost

_C_ELEMENTS = {"float16": "uint16_t", "bfloat16": "uint16_t", "bool": "uint8_t"}


def c_stub(library: Library, op: Operator, file_name: str) -> str:
    scope = Locals(names.FIELDS.plus(f"args {library.name}_impl_data {library.name}_impl_fail"))
    variables = {field: scope.fresh(field.name) for field in op.fields}
    lines = []
    for field, name in variables.items():
        if note := sentences(field.doc, *_hints(library, op, field, name)):
            lines.append(names.doc_comment(note, indent=2))
        lines.append(_declaration(library, op, field, name, file_name.endswith(CPP_SOURCES)))
    about = [*wrap(op.doc, WIDTH - 3), *[""] * bool(op.doc), *signature_text(op).splitlines()]
    unused = " ".join(f"(void){name};" for name in variables.values() or ["args"])
    return render(
        "stubs/function.c",
        lib=library.name,
        stamp=stamp(op),
        message=names.string(_message(file_name)),
        about=[f" * {names.harmless(line)}".rstrip() for line in about],
        function=c_function(library, op),
        struct=names.struct(library, op),
        declarations=lines,
        unused=wrap(unused, WIDTH - 2),
    )


def _message(file_name: str) -> str:
    return f"not implemented: {FOLDER}/{file_name} is a stub"


def _only_dtype(op: Operator, tensor: TensorField) -> Dtype | None:
    dtype, *others = op.dtypes_of(tensor)
    return None if others else dtype


def _hints(library: Library, op: Operator, field: Field, name: str) -> Iterator[str]:
    """What the field's C type does not say about reading it."""
    if field.optional:
        yield f"Read {name}.value only if {name}.present."
    if isinstance(enum := innermost(field.type), Enum):
        constants = (names.macro(library, op.name, field.name, member) for member in enum.members)
        yield f"One of {', '.join(constants)}."
    if isinstance(field, Param) and field.per_entry:
        values = f"{name}.value" if field.optional else name
        yield f"Read it with {names.macro(library, 'impl_at')}({values}, entry)."
    if isinstance(field, TensorField):
        if not _only_dtype(op, field):
            example = next(iter(op.dtypes_of(field))) or "float32"
            yield f"Its dtype varies: ask {library.name}_impl_is_{example}() and its like."
        if field.strided:
            yield f"Step through it with {library.name}_impl_stride()."


def _declaration(library: Library, op: Operator, field: Field, name: str, cpp: bool) -> str:
    member = f"args->{names.member(field)}"
    if not (isinstance(field, TensorField) and isinstance(field.type, Tensor)):
        return f"{names.declare(library, field.type, name, constant=True)} = {member};"
    if (dtype := _only_dtype(op, field)) is None:
        return f"{names.declare(library, field.type, f'*{name}', constant=True)} = &{member};"
    element = _C_ELEMENTS.get(dtype.name, dtype.element.cpp.removeprefix("std::"))
    pointer = f"{'const ' * (field.access is Access.IN)}{element} *"
    data = f"{library.name}_impl_data(&{member})"
    return f"{pointer}{name} = {f'static_cast<{pointer}>({data})' if cpp else data};"


def cuda_stub(op: Operator, file_name: str) -> str:
    # The spec's names are fixed, so the stub's own give way to them.
    function, scope = PYTHON_FIELDS.spell(op.name), Locals(PYTHON_FIELDS)
    for taken in (op.name, *(field.name for field in op.fields)):
        scope.fresh(taken)
    own = {name: scope.fresh(name) for name in ("cuda", "stream", "index", "blocks", "THREADS")}

    parameters = launcher_parameters(op)
    leaves = [innermost(field.type) for field in op.fields]
    constants, arguments = {}, {}
    for field in op.fields:
        name = PYTHON_FIELDS.spell(field.name)
        if isinstance(field.type, Enum):
            members = scope.fresh(f"{field.name.upper()}_MEMBERS")
            constants[members] = literal(field.type.members)
            arguments[name] = f"{members}.index({name})"
        elif _suits_a_kernel(field):
            arguments[name] = name
    plain = [tensor for tensor in op.tensors if isinstance(tensor.type, Tensor)]
    leader = next(iter([t for t in plain if t.access is not Access.IN] + plain), None)
    return render(
        "stubs/launcher.py",
        **own,
        stamp=stamp(op),
        docstring=docstring(wrap(op.doc or f"{op.name} on CUDA.", WIDTH - 6), 0),
        message=literal(f"{op.name}: {_message(file_name)}"),
        function=function,
        kernel=scope.fresh(f"{op.name}_kernel"),
        parameters=parameters,
        annotations=["TYPE_CHECKING"] * bool(op.tensors)
        + ["Literal"] * any(isinstance(it, Enum) for it in leaves),
        uses_numpy=any(
            isinstance(it, Shape) or (isinstance(it, Scalar) and it.is_number) for it in leaves
        ),
        constants=constants,
        kernel_arguments=arguments,
        size=f"{PYTHON_FIELDS.spell(leader.name)}.size" if leader else "1",
    )


def _suits_a_kernel(field: Field) -> bool:
    """Whether Numba can pass it as it is: a tensor, a number, or a fixed tuple of numbers."""
    type_ = field.type
    if isinstance(field, Param) and field.length and isinstance(type_, Tuple | Shape):
        type_ = type_.item
    return isinstance(type_, Tensor) or (
        isinstance(type_, Scalar) and type_.family is not Family.TEXT
    )
