"""The C# target: a .NET class library of static methods around the C API."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from opgen.model.description import notes
from opgen.model.library import Library, Operator
from opgen.model.naming import Claim, Reserved, pascal_case
from opgen.model.signature import Field, TensorField
from opgen.targets.c import layout, structs
from opgen.targets.c.header import STATUSES
from opgen.targets.common import managed
from opgen.targets.common.base import WIDTH, File, Target, copied, once, render, wrap
from opgen.types.registry import DTYPES, SCALARS, Family, Scalar
from opgen.types.tree import Enum, List, Optional, Shape, Tensor, Tuple, Type, required

_KEYWORDS = """
    abstract as base bool break byte case catch char checked class const continue decimal default
    delegate do double else enum event explicit extern false finally fixed float for foreach goto if
    implicit in int interface internal is lock long namespace new null object operator out override
    params private protected public readonly ref return sbyte sealed short sizeof stackalloc static
    string struct switch this throw true try typeof uint ulong unchecked unsafe ushort using virtual
    void volatile while
"""
_INHERITED = "Equals Finalize GetHashCode GetType MemberwiseClone ReferenceEquals ToString"
_METHODS = Reserved(frozenset()).plus(f"{_INHERITED} Main Operators")
_NAMESPACES = Reserved(frozenset()).plus("Microsoft System")
# A generated type's name has two words or more, so only such types of the runtime can be hidden.
_TYPES = """
    AppContext BFloat16 BitConverter CollectionBuilder ConcurrentDictionary DType DTypes FieldOffset
    FormattableString IDisposable MemoryHandle NativeBool NativeLibrary NativeMemory NativeOptional
    NativeSpan NativeString NativeTensor OperatingSystem OperationStatus PerEntry ReadOnlyMemory
    ReadOnlySpan StructLayout
"""
_IRREGULAR_DTYPES = {"bfloat16": "BFloat16"}
_NUMBERS: dict[structs.CType, str] = {
    structs.UINT8: "byte",
    structs.UINT16: "ushort",
    structs.INT32: "int",
    structs.INT64: "long",
    structs.UINT64: "ulong",
}
_DOC_WIDTH = WIDTH - len("    /// ")


class CSharp(managed.Dialect):
    column = "csharp"
    reserved_fields = Reserved(frozenset()).plus(f"{_KEYWORDS} {_INHERITED} Fingerprint")
    reserved_types = Reserved(frozenset(), r"\w*(?:Attribute|Exception)").plus(
        f"{_TYPES} {_INHERITED}"
    )

    def method(self) -> str:
        return _METHODS.spell(pascal_case(self.op.name))

    def helper(self) -> str:
        return f"{pascal_case(self.op.name)}NativeArgs"

    def member(self, name: str) -> str:
        return "_" * name[0].isdigit() + pascal_case(name)

    def integer(self, value: int, scalar: Scalar) -> str:
        return str(value)

    def infinity(self, is_negative: bool, scalar: Scalar) -> str:
        sign = "Negative" if is_negative else "Positive"
        return f"{scalar.spelling.of(self.column)}.{sign}Infinity"

    def array(self, items: list[str], type_: str, is_nested: bool) -> str:
        return f"[{', '.join(items)}]"


@dataclass(frozen=True)
class Member:
    """A member of the C struct, and the expression that fills it."""

    name: str
    offset: int
    type: str
    value: str


@dataclass(frozen=True)
class EnumView:
    name: str
    doc: list[str]
    members: dict[str, str]
    """The spec's name of each."""


@dataclass(frozen=True)
class OperatorView:
    name: str
    c: managed.EntryPoint
    doc: list[str]
    signature: list[str]
    struct: str
    call: str
    args: str
    rounding: str | None
    members: list[Member]
    enums: list[EnumView]


def namespace(library: Library) -> str:
    return _NAMESPACES.spell(pascal_case(library.name))


def _files(library: Library) -> Iterator[File]:
    name = namespace(library)
    view = managed.tables(library) | {"namespace": name}
    yield from copied("csharp/runtime", "csharp/Runtime", "*.cs", heading=f"namespace {name};\n\n")
    constants = {
        "statuses": [pascal_case(status.lower()) for status in STATUSES],
        "dtypes": {_IRREGULAR_DTYPES.get(it, pascal_case(it)): row for it, row in DTYPES.items()},
    }
    yield File("csharp/Runtime/Tables.cs", partial(render, "csharp/Tables.cs", **view | constants))
    yield File("csharp/Runtime/NativeTypes.cs", partial(_native_types, library))
    yield File("csharp/Operators.cs", partial(_operators, library))
    view["assembly_version"] = _assembly_version(library.version)
    yield File(f"csharp/{name}.csproj", partial(render, "csharp/project.csproj", **view))


def _assembly_version(version: str) -> str:
    """Four numbers of 16 bits, of which .NET keeps the highest for itself."""
    return ".".join(str(min(int(part), 65534)) for part in f"{version}.0.0.0".split(".")[:4])


def _native_types(library: Library) -> str:
    def declaration(member: structs.Member) -> str:
        type_ = "nint" if isinstance(member.type, structs.Pointer) else types[member.type]
        return f"{type_} {pascal_case(member.name)}"

    item, tensor = structs.Struct("T", "", ()), structs.tensor(library)
    types = _NUMBERS | {item: item.name}
    generic = structs.span("NativeSpan"), structs.optional("NativeOptional", item)
    return render(
        "csharp/NativeTypes.cs",
        **managed.tables(library),
        namespace=namespace(library),
        bool=types[structs.c_type(library, SCALARS["bool"])],
        generic={struct.name: map(declaration, struct.members) for struct in generic},
        tensor={declaration(it): at for it, at in layout.flattened(tensor, layout.BITS_64)},
        tensor_size=layout.layout_of(tensor, layout.BITS_64).size,
    )


def _operators(library: Library) -> str:
    return render(
        "csharp/Operators.cs",
        namespace=namespace(library),
        doc=_summary(library.doc or f"The {library.name} operators."),
        operators=[_operator_view(library, op) for op in library.operators],
    )


def _operator_view(library: Library, op: Operator) -> OperatorView:
    dialect, entry = CSharp(op), managed.entry_point(library, op)
    call, args = map(dialect.scope().fresh, ("call", "args"))

    doc = _summary("\n\n".join(notes(op)))
    for field in _parameter_order(op):
        doc += _element("param", managed.description(field), f' name="{dialect.name(field)}"')
    if rounding := dialect.rounding():
        doc += _element("param", managed.ROUNDING_DOC, f' name="{rounding}"')
    doc += _element("exception", "An argument is refused.", ' cref="ArgumentException"')
    return OperatorView(
        name=op.name,
        c=entry,
        doc=doc,
        signature=_signature(library, op).split("\n"),
        struct=dialect.helper(),
        call=call,
        args=args,
        rounding=rounding,
        members=[
            Member(
                dialect.name(field),
                offset,
                _native_type(dialect, field, field.type),
                _folded(dialect.name(field), *_Conversion(dialect, field, call).of_field()),
            )
            for field, offset in entry.offsets.items()
        ],
        enums=[
            EnumView(
                dialect.enum(field),
                _summary(field.doc or f"The choices for {field.name} of {op.name}."),
                {dialect.member(member): member for member in enum.members},
            )
            for field, enum in managed.enums(op)
        ],
    )


def _folded(name: str, start: str, rest: str = "") -> str:
    """A member's value, broken between its two parts if it is too long for one line."""
    indent = " " * 12
    fits = not rest or len(f"{indent}{name} = {start}{rest},") <= WIDTH
    return start + rest if fits else f"{start}\n{indent}    {rest}"


def _parameter_order(op: Operator) -> list[Field]:
    return [*managed.required_fields(op), *managed.omittable_fields(op)]


@once
def _signature(library: Library, op: Operator) -> str:
    dialect = CSharp(op)
    parameters = [
        f"\n    {_parameter(dialect, f, managed.is_omittable(f))}" for f in _parameter_order(op)
    ]
    if rounding := dialect.rounding():
        parameters.append(f"\n    Stochastic? {rounding} = null")
    return f"public static void {dialect.method()}({','.join(parameters)})"


def _parameter(dialect: CSharp, field: Field, is_omittable: bool) -> str:
    """Only a constant can be a default, so others are filled in by the method's body."""
    type_, value = dialect.spell(field, field.type), managed.default_of(field)
    if item := managed.entry_type(field):
        type_, default = dialect.per_entry(field, item), "default"
    elif isinstance(value, tuple) and field.optional:
        type_, default = f"Omittable<{type_}>", "default"
    elif isinstance(value, tuple):
        type_, default = dialect.spell(field, Optional(field.type)), "null"
    else:
        default = dialect.literal(field, field.type, value)
    return f"{type_} {dialect.name(field)}" + f" = {default}" * is_omittable


def _native_type(dialect: CSharp, field: Field, type_: Type) -> str:
    match type_:
        case Optional(item):
            return f"NativeOptional<{_native_type(dialect, field, item)}>"
        case Tuple() | Shape() | List():
            return f"NativeSpan<{_native_type(dialect, field, type_.item)}>"
        case Tensor():
            return "NativeTensor"
        case Scalar(family=Family.BOOL):
            return "NativeBool"
        case Scalar(family=Family.TEXT):
            return "NativeString"
    return dialect.spell(field, type_)


@dataclass(frozen=True)
class _Conversion:
    """Writes the expression that turns one argument into its C value."""

    dialect: CSharp
    field: Field
    call: str

    def of_field(self) -> tuple[str, ...]:
        """The expression, in two parts if it begins by naming the field."""
        field, value = self.field, self.dialect.name(self.field)
        default, named = managed.default_of(field), f'{self.call}.Field("{field.name}")'
        if item := managed.entry_type(field):
            is_required = not managed.is_omittable(field)
            if not is_required and not (default is None and field.optional):
                value = f"{value}.Or({self.dialect.literal(field, item, default)})"
            method = "OptionalEntries" if field.optional else "Entries"
            return named, f".{method}({self._arguments(value, item, 1)})"
        if isinstance(default, tuple):
            literal = self.dialect.literal(field, field.type, default)
            value = f"{value}.Or({literal})" if field.optional else f"{value} ?? {literal}"
        if _is_blittable(field.type):
            return (value,)
        can_fail = isinstance(field, TensorField) or not _is_fixed(required(field.type))
        invocation = f".{self._invocation(value, field.type, 1)}"
        return (named, invocation) if can_fail else (self.call + invocation,)

    def _method(self, type_: Type) -> str:
        match type_:
            case Optional():
                return "Optional"
            case Tuple() | Shape() | List():
                return "Sequence"
            case Tensor():
                return "Written" if managed.is_written(self.field) else "Read"
            case Scalar(family=Family.BOOL):
                return "Flag"
        return "Text"

    def _invocation(self, value: str, type_: Type, depth: int) -> str:
        if isinstance(type_, Optional | Tuple | Shape | List):
            value = self._arguments(value, type_.item, depth)
        return f"{self._method(type_)}({value})"

    def _arguments(self, value: str, item: Type, depth: int) -> str:
        """A composite's value, and the function that converts its items if they need it."""
        if _is_blittable(item):
            return value
        if isinstance(item, Scalar | Tensor):
            return f"{value}, {self.call}.{self._method(item)}"
        name = "it" if depth == 1 else f"it{depth}"
        return f"{value}, {name} => {self.call}.{self._invocation(name, item, depth + 1)}"


def _is_blittable(type_: Type) -> bool:
    return isinstance(type_, Enum) or (isinstance(type_, Scalar) and type_.is_number)


def _is_fixed(type_: Type) -> bool:
    return isinstance(type_, Enum) or (isinstance(type_, Scalar) and type_.bits is not None)


def _summary(text: str) -> list[str]:
    first, _, rest = text.partition("\n\n")
    remarks: list[str] = []
    for keeps_breaks, lines in managed.paragraphs(managed.markup(rest), _DOC_WIDTH - len("<br/>")):
        broken = [line + "<br/>" * keeps_breaks for line in lines[:-1]]
        remarks += _tagged("para", [*broken, lines[-1]])
    return _element("summary", first) + (["<remarks>", *remarks, "</remarks>"] if remarks else [])


def _element(tag: str, text: str, attributes: str = "") -> list[str]:
    return _tagged(tag, wrap(managed.markup(text), _DOC_WIDTH), attributes)


def _tagged(tag: str, lines: list[str], attributes: str = "") -> list[str]:
    lines = [f"<{tag}{attributes}>", *lines, f"</{tag}>"]
    fits = len(lines) == 3 and len("".join(lines)) <= _DOC_WIDTH
    return ["".join(lines)] if fits else lines


def _claims(library: Library) -> Iterator[Claim]:
    for op in library.operators:
        dialect = CSharp(op)
        yield from dialect.claims()
        # Inside the class, a method hides the type of its name.
        yield Claim("types", dialect.method(), f"operator '{op.name}'", op.span)


TARGET = Target("csharp", "C#", ("c",), _files, _claims, _signature)
