"""The hand-written code in a spec folder's `impl/`, matched up with its operators."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from opgen.diagnostics import Problem, Report, Source, Span, suggest
from opgen.diagnostics.files import errors_name
from opgen.model.description import contract
from opgen.model.library import ImplFolder, Library, Operator
from opgen.model.naming import PYTHON_FIELDS

FOLDER = "impl"
C_SOURCES = (".c",)
CPP_SOURCES = (".cc", ".cpp", ".cxx")
_COPIED = (*C_SOURCES, *CPP_SOURCES, ".h", ".hh", ".hpp", ".py")
_UNLISTABLE = re.compile(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]")
_UNBUILDABLE = re.compile(r"[][;|\\]|\$[({<]")
_STAMP = re.compile(r"opgen: written for (\w+), signature (\w+)")
_C_COMMENT_OR_STRING = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:[^"\\\n]|\\.)*"|'\\?"'""")
# A parameter list, with room for __attribute__((unused)), and what may come before the body.
_C_UP_TO_BODY = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)[\s\w]*(?:->[\s\w:]*)?\{"


def stamp(op: Operator) -> str:
    """The line by which a file says what it was written for."""
    return f"opgen: written for {op.name}, signature {contract(op)}"


def c_function(library: Library, op: Operator) -> str:
    return f"{library.name}_{op.name}_impl"


def folder_of(specs: Path) -> Path:
    return (specs if specs.is_dir() else specs.parent) / FOLDER


def with_implementations(library: Library, specs: Path, report: Report) -> Library:
    """The library with the code in `impl/`. One spec file ignores that for its neighbours."""
    folder, operators = folder_of(specs), {op.name: op for op in library.operators}
    files: dict[str, str] = {}
    found: dict[str, dict[str, str]] = {"c": {}, "cuda": {}}
    paths = [path for path in sorted(folder.rglob("*")) if _is_visible(path.relative_to(folder))]
    # By kind and operator: what to say if code that was meant for it is not found.
    if_missing: dict[tuple[str, str], Problem] = {}
    for path in paths:
        if path.suffix == ".cu":
            hint = "write the kernel with Numba, and move this file out of impl/"
            report.error(Span(Source(str(path))), "CUDA C++ is not supported", hint)
        if path.suffix not in _COPIED or not path.is_file():
            continue
        with report.catching():
            name = path.relative_to(folder).as_posix()
            file = _File(path, name)
            kind = "cuda" if path.suffix == ".py" else "c"
            defined = dict(file.launchers(operators) if kind == "cuda" else file.functions(library))
            about = {*defined, *(match[1] for match in _STAMP.finditer(file.text))}
            if not specs.is_dir() and about and not about & operators.keys():
                continue
            _check_name(path, name)
            files[name] = file.text
            for op_name, span in defined.items():
                _hand_written(op_name, operators, span)
                if (first := found[kind].setdefault(op_name, name)) != name:
                    raise Problem(span, f"'{op_name}' is already implemented in {folder / first}")
            for op, span in file.stamps(operators):
                function = c_function(library, op) if kind == "c" else PYTHON_FIELDS.spell(op.name)
                if_missing.setdefault((kind, op.name), _misnamed(op, function, span))
            for op, prefix, span in file.prefixes(library) if kind == "c" else ():
                if_missing[kind, op.name] = _renamed(library, prefix, span)
    if not report.problems:  # A file in error may hold the function.
        for (kind, name), problem in if_missing.items():
            with report.catching():
                if name not in found[kind]:
                    raise problem
    sources = (*library.sources, *[folder] * folder.is_dir(), *paths)
    return replace(library, hand_written=ImplFolder(files, **found), sources=sources)


def _misnamed(op: Operator, function: str, stamp: Span) -> Problem:
    message = f"this was written for '{op.name}', but no function '{function}' is defined"
    return Problem(stamp, message, "give the function that name, or remove this stamp")


def _renamed(library: Library, prefix: str, function: Span) -> Problem:
    message = f"this function is not named for the library '{library.name}'"
    hint = f"replace {prefix} with {library.name}_ throughout, in capitals too"
    return Problem(function, message, hint)


def _check_name(path: Path, name: str) -> None:
    """Every name goes into the manifest, and that of a compiled file to CMake and ninja."""
    found = _UNLISTABLE.search(name)
    if not found and path.suffix in (*C_SOURCES, *CPP_SOURCES):
        found = _UNBUILDABLE.search(re.sub(r"\[([^][]*)\]", r"_\1_", name))
    if found:
        message = f"a name in {FOLDER}/ cannot hold {found[0]!r}"
        hint = "build tools would misread it: rename the file or its folder"
        raise Problem(Span(Source(str(path))), message, hint)


def _is_visible(path: Path) -> bool:
    return not any(part.startswith(".") or part == "__pycache__" for part in path.parts)


def _hand_written(name: str, operators: dict[str, Operator], span: Span) -> Operator:
    if name not in operators:
        raise Problem(span, f"there is no operator '{name}' to implement", suggest(name, operators))
    if operators[name].has_kernel:
        raise Problem(span, f"'{name}' has a kernel too", "remove the kernel or this code")
    return operators[name]


class _File:
    def __init__(self, path: Path, name: str) -> None:
        self._name = name
        try:
            with errors_name(path):
                self.text = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise Problem(Span(Source(str(path))), "not UTF-8", "save the file as UTF-8") from None
        self._source = Source(str(path), tuple(self.text.split("\n")))

    @cached_property
    def _code(self) -> str:
        """As C, with comments and strings blanked out."""
        return _C_COMMENT_OR_STRING.sub(lambda match: " " * len(match[0]), self.text)

    def _span(self, start: int, end: int) -> Span:
        column = start - self.text.rfind("\n", 0, start) - 1
        return Span(self._source, self.text.count("\n", 0, start), column, end - start)

    def stamps(self, operators: dict[str, Operator]) -> Iterator[tuple[Operator, Span]]:
        """The operators for which this was written. Their signatures must not have changed."""
        for match in _STAMP.finditer(self.text):
            op = _hand_written(match[1], operators, self._span(*match.span(1)))
            if match[2] != contract(op):
                message = f"the signature of '{op.name}' has changed since this was written"
                hint = f"bring the code in line with the spec, then put {contract(op)} here"
                raise Problem(self._span(*match.span(2)), message, hint)
            yield op, self._span(*match.span(1))

    def functions(self, library: Library) -> Iterator[tuple[str, Span]]:
        """The operators whose C function is defined here."""
        code = self._code
        definition = rf"\b{library.name}_(\w+)_impl\s*{_C_UP_TO_BODY}"
        for match in re.finditer(definition, code):
            # A helper may have such a name too, but not the struct of an operator as well.
            name = match[1]
            if f"{library.name}_{name}_args" in code or any(
                op.name == name for op in library.operators
            ):
                yield name, self._span(*match.span(1))

    def prefixes(self, library: Library) -> Iterator[tuple[Operator, str, Span]]:
        """Definitions that would be an operator's in another library, and their prefixes."""
        definition = rf"\b(\w+)_impl\s*(?={_C_UP_TO_BODY})[^{{]*\b\1_args\b"
        for match in re.finditer(definition, self._code):
            named = [op for op in library.operators if match[1].endswith(f"_{op.name}")]
            if match[1].startswith(f"{library.name}_"):
                continue
            if named and not (op := max(named, key=lambda op: len(op.name))).has_kernel:
                yield op, match[1].removesuffix(op.name), self._span(*match.span(1))

    def launchers(self, operators: dict[str, Operator]) -> Iterator[tuple[str, Span]]:
        """The operators after which a function here is named. It must take their fields."""
        try:
            module = ast.parse(self.text)
        except SyntaxError as error:
            span = Span(self._source, (error.lineno or 1) - 1, (error.offset or 1) - 1)
            raise Problem(span, f"syntax error: {error.msg}") from None
        named = {
            PYTHON_FIELDS.spell(name): op for name, op in operators.items() if not op.has_kernel
        }
        for node in module.body:
            if not (isinstance(node, ast.FunctionDef) and (op := named.get(node.name))):
                continue
            span = Span(self._source, node.lineno - 1, len("def "), len(node.name))
            positional = [*node.args.posonlyargs, *node.args.args]
            taken = [argument.arg for argument in (*positional[1:], *node.args.kwonlyargs)]
            wanted = [PYTHON_FIELDS.spell(field.name) for field in op.fields]
            if not positional or node.args.posonlyargs[1:] or sorted(taken) != sorted(wanted):
                message = f"this function does not take the fields of '{op.name}'"
                raise Problem(span, message, f"it must take a stream, then {', '.join(wanted)}")
            if not all(map(str.isidentifier, self._name.removesuffix(".py").split("/"))):
                message = f"'{self._name}' cannot be imported"
                raise Problem(span, message, "name it with letters, digits and _")
            yield op.name, span
