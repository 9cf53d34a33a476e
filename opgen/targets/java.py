"""The Java target: a Maven project of static methods around the C API, on java.lang.foreign."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from opgen.diagnostics import Report
from opgen.model.description import notes
from opgen.model.library import Library, Operator
from opgen.model.naming import Claim, Reserved, camel_case, pascal_case
from opgen.model.signature import Field
from opgen.targets import java_structs
from opgen.targets.c import structs
from opgen.targets.common import managed
from opgen.targets.common.base import WIDTH, File, Target, copied, once, render, sentences, wrap
from opgen.types.registry import DTYPES, SCALARS, Dtype, Scalar
from opgen.types.tree import List, Shape, Tuple, innermost, required

_KEYWORDS = Reserved(frozenset()).plus(
    """
    _ abstract assert boolean break byte case catch char class const continue default do double else
    enum extends false final finally float for goto if implements import instanceof int interface
    long native new null package private protected public return short static strictfp super switch
    synchronized this throw throws transient true try void volatile while
    """
)
_METHODS = _KEYWORDS.plus(
    "clone equals finalize getClass hashCode notify notifyAll toString wait yield"
)
_PACKAGES = _KEYWORDS.plus("java javax jdk sun")
# A generated type's name has two words or more, so only such types can be hidden: the runtime's,
# and those of java.lang that it uses. What it imports by name cannot be.
_TYPES = "AutoCloseable DType HeapCopies PerEntry SuppressWarnings ThreadLocal"
_FROM_TABLES = ("Codecs", "DType", "Names", "PerEntry", "Status", "Structs", "Tensor")
_RUNTIME = ("Call", "Codec", "Guard", "HeapCopies", "Layout", "Library", "Operators", "Stochastic")
_MOST_WORDS = 255


class Java(managed.Dialect):
    column = "java"
    # A field names a setter too, and as a variable it would hide a class that the code names.
    reserved_fields = _METHODS.plus("Codecs Double Float Long Objects PerEntry")
    reserved_types = Reserved(frozenset(), r"\w*(?:Error|Exception)").plus(_TYPES)

    def method(self) -> str:
        name = camel_case(self.op.name)
        return _METHODS.spell(re.sub(r"^[A-Z](?![A-Z])", lambda first: first[0].lower(), name))

    def helper(self) -> str | None:
        name = f"{pascal_case(self.op.name)}Options"
        if managed.omittable_fields(self.op):
            return name
        # Rounding alone is no reason to take the name from one of the operator's enums.
        enums = Reserved(frozenset(self.enum(field) for field, _ in managed.enums(self.op)))
        return enums.spell(name) if self.rounding() else None

    def member(self, name: str) -> str:
        return _KEYWORDS.spell("_" * name[0].isdigit() + name.upper())

    def integer(self, value: int, scalar: Scalar) -> str:
        if value >= 2**63:
            return f'{scalar.spelling.of(self.column, boxed=True)}.parseUnsignedLong("{value}")'
        return f"{value}{'L' * (scalar.integers[-1] >= 2**31)}"

    def infinity(self, is_negative: bool, scalar: Scalar) -> str:
        sign = "NEGATIVE" if is_negative else "POSITIVE"
        return f"{scalar.spelling.of(self.column, boxed=True)}.{sign}_INFINITY"

    def array(self, items: list[str], type_: str, is_nested: bool) -> str:
        return f"{'' if is_nested else f'new {type_} '}{{{', '.join(items)}}}"


@dataclass(frozen=True)
class Method:
    doc: list[str]
    head: str
    """The modifiers, the result's type and the name."""
    parameters: list[str]
    body: list[str]


@dataclass(frozen=True)
class OperatorView:
    name: str
    c: managed.EntryPoint
    call: str
    offsets: dict[str, int]
    """Where each field lies in the C struct."""
    method: Method
    """Its body is what goes between the start and the end of the call."""
    rounding: str | None
    """The expression that says how the call rounds."""
    null_check: str | None
    short: Method | None
    """The overload without options."""


def package(library: Library) -> str:
    return _PACKAGES.spell(library.name.lower())


def _files(library: Library) -> Iterator[File]:
    name = package(library)
    folder = f"java/src/main/java/{name}"

    def source(class_: str, template: str, origin: str | None = None, **view: object) -> File:
        make = partial(render, f"java/{template}.java", package=name, **view)
        return File(f"{folder}/{class_}.java", make, origin)

    tables = managed.tables(library)
    yield File("java/pom.xml", partial(render, "java/pom.xml", package=name, **tables))
    yield from copied("java/runtime", folder, "*.java", heading=f"package {name};\n\n")
    tables |= _registry_view()
    tables |= {"codecs": java_structs.codecs(library), "records": [*java_structs.records(library)]}
    for class_ in _FROM_TABLES:
        yield source(class_, class_, None, **tables)
    yield File(f"{folder}/Operators.java", partial(_operators, library))
    for op in library.operators:
        dialect = Java(op)
        if options := dialect.helper():
            yield File(f"{folder}/{options}.java", partial(_options, library, op), op.origin)
        for field, enum in managed.enums(op):
            doc = _comment(_prose(field.doc or f"The choices for {field.name} of {op.name}."), 0)
            members = {dialect.member(member): member for member in enum.members}
            class_ = dialect.enum(field)
            yield source(class_, "enum", op.origin, name=class_, doc=doc, members=members)


def _registry_view() -> dict[str, object]:
    arrays: dict[str, list[Dtype]] = defaultdict(list)
    for dtype in DTYPES.values():
        arrays[dtype.element.java].append(dtype)
    forms = ((it.spelling.of("java"), it.spelling.of("java", True)) for it in SCALARS.values())
    return {
        "arrays": arrays,
        "primitives": {plain: boxed for plain, boxed in forms if plain != boxed},
    }


def _operators(library: Library) -> str:
    return render(
        "java/Operators.java",
        package=package(library),
        doc=_comment(_prose(library.doc or f"The {library.name} operators."), 0),
        uses_lists=any(isinstance(t.type, List) for op in library.operators for t in op.tensors),
        uses_options=any(Java(op).helper() for op in library.operators),
        operators=[_operator_view(library, op) for op in library.operators],
    )


@once
def _operator_view(library: Library, op: Operator) -> OperatorView:
    dialect, entry = Java(op), managed.entry_point(library, op)
    fields, rounding = managed.required_fields(op), dialect.rounding()
    omittable = [*map(dialect.name, managed.omittable_fields(op)), *filter(None, [rounding])]
    call, options = map(dialect.scope().fresh, ("call", "options"))

    prose = _prose("\n\n".join(notes(op)))
    required_parameters = [(_type(dialect, f), dialect.name(f), _description(f)) for f in fields]

    def method(body: list[str], with_options: bool) -> Method:
        parameters = list(required_parameters)
        if with_options:
            listed = ", ".join(omittable)
            parameters.append((str(dialect.helper()), options, f"What may be left out: {listed}."))
        doc = [*prose, ""]
        for _, name, text in parameters:
            doc += _tag(f"@param {name}", text)
        doc += _tag("@throws IllegalArgumentException", "If an argument is refused.")
        declared = [f"{type_} {name}" for type_, name, _ in parameters]
        return Method(_comment(doc, 2), f"public static void {dialect.method()}", declared, body)

    settings: list[str] = []
    offsets, scope = {}, dialect.scope()

    def set_member(name: str, variable: str, position: int, codec: str, value: str) -> None:
        offsets[offset := scope.fresh(f"{variable}Offset")] = position
        start, end = f'{call}.set({offset}, "{name}",', f"Codecs.{codec}, {value});"
        fits = len(f"      {start} {end}") <= WIDTH
        settings.extend([f"{start} {end}"] if fits else [start, f"    {end}"])

    name = structs.FINGERPRINT.name
    set_member(name, name, entry.fingerprint_offset, "UINT64", f"{entry.fingerprint}L")
    for field, position in entry.offsets.items():
        variable, codec = dialect.name(field), java_structs.codec(field, field.type)
        value = f"{options}." * managed.is_omittable(field) + variable
        set_member(field.name, variable, position, codec, value)
    passed = ", ".join([*map(dialect.name, fields), f"new {dialect.helper()}()"])
    forwarding = wrap(f"{dialect.method()}({passed});", WIDTH - 4, hanging="    ")
    return OperatorView(
        name=op.name,
        c=entry,
        call=call,
        offsets=offsets,
        method=method(settings, with_options=bool(omittable)),
        rounding=rounding and f"{options}.{rounding}",
        null_check=f'Objects.requireNonNull({options}, "{op.name}: {options} is null");'
        if omittable
        else None,
        short=method(forwarding, with_options=False) if omittable else None,
    )


def _options(library: Library, op: Operator) -> str:
    dialect, fields = Java(op), managed.omittable_fields(op)
    declared = [f"{_type(dialect, f)} {dialect.name(f)}{_initial(dialect, f)}" for f in fields]
    if rounding := dialect.rounding():
        declared.append(f"Stochastic {rounding}")
    return render(
        "java/options.java",
        package=package(library),
        name=dialect.helper(),
        method=dialect.method(),
        uses_lists=any(isinstance(required(field.type), List) for field in fields),
        fields=declared,
        setters=_all_setters(op),
    )


def _initial(dialect: Java, field: Field) -> str:
    value, item = managed.default_of(field), managed.entry_type(field)
    if value is None and field.optional:
        return ""
    if item:
        return f" = PerEntry.all({dialect.literal(field, item, value)})"
    return f" = {dialect.literal(field, field.type, value, is_nested=True)}"


@once
def _all_setters(op: Operator) -> list[Method]:
    dialect = Java(op)
    setters = [it for field in managed.omittable_fields(op) for it in _setters(dialect, field)]
    if name := dialect.rounding():
        form = "Stochastic", name, "The step and the seed."
        setters.append(_setter(dialect, name, managed.ROUNDING_DOC, *form))
    return setters


def _setters(dialect: Java, field: Field) -> Iterator[Method]:
    name, type_ = dialect.name(field), dialect.spell(field, field.type)
    if item := managed.entry_type(field):
        forms = [
            (dialect.spell(field, item), f"PerEntry.all({name})", "One value for all entries."),
            (type_, f"PerEntry.of({name})", "One value for each entry."),
        ]
    else:
        inner = required(field.type)
        is_flat = isinstance(inner, Tuple | Shape) and not isinstance(
            required(inner.item), Tuple | Shape
        )
        forms = [(f"{type_.removesuffix('[]')}..." if is_flat else type_, name, "The value.")]
    return (_setter(dialect, name, _description(field), *form) for form in forms)


def _setter(dialect: Java, name: str, doc: str, type_: str, value: str, about: str) -> Method:
    return Method(
        _comment([*_prose(doc), "", *_tag(f"@param {name}", about), "@return These options."], 2),
        f"public {dialect.helper()} {name}",
        [f"{type_} {name}"],
        [f"this.{name} = {value};", "return this;"],
    )


def _type(dialect: Java, field: Field) -> str:
    item = managed.entry_type(field)
    return dialect.per_entry(field, item) if item else dialect.spell(field, field.type)


def _description(field: Field) -> str:
    scalar = innermost(field.type)
    is_unsigned = isinstance(scalar, Scalar) and scalar.is_integer and 2**63 in scalar.integers
    return sentences(managed.description(field), "Its bits are read as unsigned." * is_unsigned)


def _markup(text: str) -> str:
    """Text with no tag, no part of a comment's frame, and no `\\u`, which javac reads anywhere."""
    return re.sub(r"@|^\*|(?<=\*)/|\\(?=u)", lambda m: f"&#{ord(m[0])};", managed.markup(text))


def _prose(text: str) -> list[str]:
    lines: list[str] = []
    for keeps_breaks, own in managed.paragraphs(_markup(text), WIDTH - len("   * <p><br>")):
        own = [*(line + "<br>" * keeps_breaks for line in own[:-1]), own[-1]]
        lines += ["", f"<p>{own[0]}", *own[1:]] if lines else own
    return lines


def _tag(tag: str, text: str) -> list[str]:
    return wrap(f"{tag} {_markup(text)}", WIDTH - len("   * "), hanging="    ")


def _comment(lines: list[str], indent: int) -> list[str]:
    if len(lines) == 1 and indent + len(f"/** {lines[0]} */") <= WIDTH:
        return [f"/** {lines[0]} */"]
    return ["/**", *(f" * {line}".rstrip() for line in lines), " */"]


def _check_words(library: Library, report: Report) -> None:
    """The JVM limits the size of a method's arguments."""
    for op in library.operators:
        dialect = Java(op)
        types = [_type(dialect, field) for field in managed.required_fields(op)]
        words = sum(1 + (it in ("long", "double")) for it in types) + bool(dialect.helper())
        if words > _MOST_WORDS:
            report.error(
                op.span,
                f"operator '{op.name}' takes {words} words of arguments in Java, "
                f"which allows {_MOST_WORDS}",
                "a long or a double takes two: give parameters defaults, or join them in a tuple",
            )


def _claims(library: Library) -> Iterator[Claim]:
    for class_ in (*_FROM_TABLES, *_RUNTIME):
        yield Claim("files", f"{class_.lower()}.java", "the runtime", None)
    for op in library.operators:
        dialect = Java(op)
        yield from dialect.claims()
        for name, owner, at in dialect.types():
            yield Claim("files", f"{name.lower()}.java", owner, at.span)


def _signature(library: Library, op: Operator) -> str:
    dialect, view = Java(op), _operator_view(library, op)
    parts = {"method": view.method, "options": dialect.helper(), "setters": _all_setters(op)}
    return render("java/signature.java", **parts).rstrip()


TARGET = Target("java", "Java", ("c",), _files, _claims, _signature, _check_words)
