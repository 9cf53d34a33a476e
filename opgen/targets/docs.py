"""The docs target: a Markdown reference, with a page for each operator."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from opgen.model.description import (
    constraints_in,
    dtype_remarks,
    init_text,
    signature_text,
    value_text,
)
from opgen.model.library import Library, Operator
from opgen.model.naming import file_stems
from opgen.model.signature import Field, Optimizer, Param
from opgen.targets.common.base import File, Target, render, sentences
from opgen.targets.python import optimizers

_HIGHLIGHTING = {"cuda": "python"}


def target(languages: Sequence[Target]) -> Target:
    """The target that shows each operator's signature in `languages`."""
    return Target(
        "docs",
        "Markdown",
        (),
        partial(_files, languages),
        lambda library: (),
        lambda library, op: _page(languages, library, op).rstrip(),
    )


def _files(languages: Sequence[Target], library: Library) -> Iterator[File]:
    stems = file_stems(op.name for op in library.operators)
    yield File("docs/README.md", partial(_index, library, stems))
    for op in library.operators:
        page = partial(_page, languages, library, op)
        yield File(f"docs/operators/{stems[op.name]}.md", page, op.origin)


def prose(text: str) -> str:
    """Text in which Markdown finds no markup."""
    text = re.sub(r"[\\`*\[\]<>&|#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return re.sub(r"(?m)^ *(?:(\d+)([.)])|([-+=:]))|^ +", _plain_line_start, text)


def _plain_line_start(match: re.Match[str]) -> str:
    mark = match[2] or match[3]
    return f"{match[1] or ''}\\{mark}" if mark else ""


def _cell(text: str) -> str:
    return prose(" ".join(text.split()))


def _code(text: str) -> str:
    """Inline code for a table."""
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (len(ticks) > 1)
    return f"{ticks}{padding}{text}{padding}{ticks}".replace("|", "\\|")


def _block(text: str, language: str) -> str:
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}{language}\n{text}\n{fence}"


def _index(library: Library, stems: Mapping[str, str]) -> str:
    summaries = {op.name: _cell(op.doc.partition("\n\n")[0]) for op in library.operators}
    title = f"{prose(library.name)} {library.version}"
    doc = prose(library.doc)
    return render("docs/index.md", title=title, doc=doc, operators=summaries, stems=stems)


def _page(languages: Sequence[Target], library: Library, op: Operator) -> str:
    signatures = {"Canonical": _block(signature_text(op), "")} | {
        language.title: _block(
            language.signature(library, op), _HIGHLIGHTING.get(language.name, language.name)
        )
        for language in languages
        if language.name != "cuda" or not op.has_kernel
    }
    return render(
        "docs/operator.md",
        name=prose(op.name),
        # Another library's docs have a markup of their own, and examples that rely on indentation.
        doc=op.doc and _block(op.doc, "text") if library.is_foreign else prose(op.doc),
        owner=library.is_foreign and library.implementation.owner,
        formula=op.has_kernel and _block(op.kernel.source, "python"),
        backward=op.backward and op.backward.op,
        tensors=[
            _row(op, tensor, "input" if library.is_foreign else str(tensor.access))
            for tensor in op.tensors
        ],
        params=[_row(op, param, _default(param)) for param in op.params],
        requirements=op.requirements
        and _block("\n".join(it.text for it in op.requirements), "python"),
        variables=[f"`{variable}`" for group in op.dtypes[:1] for variable, _ in group],
        dtypes=[
            [", ".join(map(str, dict(group)[variable])) for variable, _ in op.dtypes[0]]
            for group in op.dtypes
        ],
        dtype_remarks=[prose(it.replace("|", ", ")) for it in dtype_remarks(op)],
        optimizer=op.optimizer and _optimizer(library, op, op.optimizer),
        signatures=signatures,
    )


def _optimizer(library: Library, op: Operator, optimizer: Optimizer) -> dict[str, object]:
    name = optimizers.class_name(optimizer)
    rows = []
    if optimizer.step:
        rows.append([f"`{optimizer.step.each}`", "weight", "0, and counts steps", "always"])
    for state in optimizer.states:
        init = _option(state.init) if isinstance(state.init, Param) else init_text(state)
        when = f"with {_option(state.when)}" if state.when else "always"
        rows.append([f"`{optimizers.state_key(state)}`", state.unit, init, when])
    return {
        "classes": [f"`{library.name}.{module}.{name}`" for module in ("optim", "torch")],
        "constructor": _block(optimizers.signature(library, op, optimizer), "python"),
        "state": rows,
        "methods": [(optimizers.method_name(it), it.op) for it in optimizer.methods],
        "not_passed": [f"`{tensor.name}`" for tensor in optimizer.not_passed],
    }


def _option(param: Param) -> str:
    return f"`{optimizers.option_key(param)}`"


def _default(param: Param) -> str:
    return _code(value_text(param.default.value, param.type)) if param.default else "required"


def _row(op: Operator, field: Field, third: str) -> list[str]:
    facts = constraints_in(op, field)
    if op.has_kernel and field.each != field.name:
        facts.append(f"`{field.each}` in the formula")
    listed = ", ".join(facts)
    notes = sentences(_cell(field.doc), f"({listed})" if facts and field.doc else listed)
    return [f"`{field.name}`", _code(str(field.type)), third, notes]
