"""A program of a kernel with named axes, printed as loops and a table of instructions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from opgen.kernel.primitives import Binding
from opgen.kernel.program import Array, Compute, Instruction, Program, Read, Reduce
from opgen.kernel.shapes import MAX_AXES
from opgen.model.graph import Kind, Node
from opgen.model.library import Operator
from opgen.model.shapes import Along
from opgen.targets.c.listing import TYPES, KernelListing
from opgen.targets.c.loops import (
    Function,
    Loop,
    filling,
    joined,
    powers_of,
    precisions_of,
    skipping,
)
from opgen.targets.common.listing import Code, label
from opgen.targets.common.scheduled import constants_for, scheduled


@dataclass(frozen=True)
class ProgramView:
    name: str
    arrays: Mapping[str, str]
    """Each one's constant, and its axes."""
    instructions: list[list[str]]


def axis_bits(op: Operator) -> dict[str, int]:
    """The constant for each named axis in a set of them, and the number of its bit."""
    constants = scheduled(op).axes.values() if op.has_axes else ()
    first = MAX_AXES - len(constants)
    return {_bit(constant): bit for bit, constant in enumerate(constants, first)}


def _bit(axis_constant: str) -> str:
    return axis_constant.replace("AXIS", "ALONG", 1)


class ProgramPrinter:
    """Prints all the programs of one operator, whose arrays need distinct constants."""

    def __init__(self, op: Operator) -> None:
        self._op, self._constants = op, scheduled(op)
        programs = [it for it in self._constants.schedule.steps if isinstance(it, Program)]
        labels = {it: self._label(it, own) for own in programs for it in own.arrays}
        self._labels = labels
        self._reductions = {it.terms: it.result.node for own in programs for it in own.reductions}
        self._arrays = dict(zip(labels, constants_for("ARRAY", labels.values()), strict=True))

    def _label(self, array: Array, program: Program) -> str:
        names = self._op.kernel.names
        for it in program.reductions:
            if it.terms is array:
                return f"terms_of_{label(it.result.node, names)}"
        written = (it.store.tensor.each for it in program.writes if it.array is array)
        return f"new_{name}" if (name := next(written, "")) else label(array.node, names)

    def parts(self, program: Program, name: str) -> tuple[list[Function], list[Loop], ProgramView]:
        functions, loops, instructions = [], list[Loop](), []
        numbers = iter(range(1, len(program.instructions) + 1))
        for it in program.instructions:
            if not isinstance(it, Compute):
                instructions.append(list(self._initializers(it)))
                continue
            loop = f"{name}_loop_{next(numbers)}"
            own = {kind: self._loop(it, f"{loop}_{kind}", kind) for kind in precisions_of(self._op)}
            keeps = {self._constants.slots[index]: node for node, index in it.keeps.items()}
            loops += own.values()
            initializers = [*self._initializers(it), *_variants(own), f".cost = {it.cost}"]
            if keeps:
                known = self._constants.schedule.slots
                functions.append(Function(f"prepare_{loop}", filling(self._op, known, keeps)))
                initializers.append(f".prepare = prepare_{loop}")
            instructions.append(initializers)
        arrays = {self._arrays[it]: self._along(it.along) for it in program.arrays}
        return functions, loops, ProgramView(name, arrays, instructions)

    def _along(self, along: Along) -> str:
        axes = self._constants.axes
        return " | ".join(_bit(axes[name]) for name in axes if name in along) or "0"

    def _listed(self, member: str, arrays: Iterable[Array]) -> list[str]:
        constants = ", ".join(self._arrays[it] for it in arrays)
        return [f".{member} = OG_ARRAYS({constants})"] if constants else []

    def _initializers(self, it: Instruction) -> Iterator[str]:
        yield f".action = OG_{type(it).__name__.upper()}, .along = {self._along(it.along)}"
        yield from self._listed("takes", it.takes) + self._listed("makes", it.makes)
        if isinstance(it, Reduce):
            node = it.result.node
            slot = "" if node.along else f", .slot = {self._constants.slot(node)}"
            yield f".reduction = {{.reducer = OG_{node.op.name}{slot}}}"
            yield from skipping(self._op, it.needed)
        elif not isinstance(it, Compute):
            tensor = it.array.node.field if isinstance(it, Read) else it.store.tensor
            yield f".tensor = {self._constants.field(tensor)}"

    def _loop(self, it: Compute, name: str, precision: Kind) -> Loop:
        op, real = self._op, TYPES[precision]
        listing = _LoopListing(op, precision, {**self._constants.schedule.slots, **it.keeps})
        head = listing.compute(it.uniforms, name_roots=True)

        def pointer(array: Array, qualifier: str = "") -> str:
            variable = listing.locals.fresh(f"{self._labels[array]}_data")
            source = f"{listing.use('data')}[{self._arrays[array]}]"
            head.append(f"{qualifier}{real} *const {variable} = {source};")
            return variable

        row, flag = op.axis_names[-1], ""
        for array in filter(lambda array: array.along, it.takes):
            variable = pointer(array, "const ")
            element = Code(f"{variable}[i]")
            if row in it.along - array.along:
                single, flag = listing.locals.fresh(f"{self._labels[array]}_of_row"), "in_row"
                head.append(f"const {real} {single} = *{variable};")
                element = Code(f"in_row ? {single} : {element.text}", Binding.SELECT)
            listing.elements[array.node] = element
        variables = [pointer(array) for array in it.makes]

        outputs = [array.node for array in it.makes]
        powers = powers_of(listing, outputs)
        reductions = [
            self._reductions.get(array) if row in it.along else None for array in it.makes
        ]
        terms = [node for node, reduction in zip(outputs, reductions, strict=True) if reduction]
        body, stores = listing.compute([*outputs, *terms]), []  # Each term is used twice.
        for variable, node, reduction in zip(variables, outputs, reductions, strict=True):
            store = f"{variable}[i] = {listing.code(node)};"
            if reduction:
                running = f"{variable}[{'og_lane(start, i)' if reduction.axis == row else 'i'}]"
                joining = joined(reduction, running, listing.code(node), precision)
                stores += [f"if (in_row) {joining}", f"if (!in_row) {store}"]
            else:
                stores.append(store)
        flag = "in_row" if terms else flag
        loop = Loop(
            name, real, ["lanes"], head, powers, body, stores, "avx512", "entry->ahead_count"
        )
        return replace(loop, flag=flag, has_lanes=any(it and it.axis == row for it in reductions))


def _variants(loops: Mapping[Kind, Loop]) -> Iterator[str]:
    for member, suffix in (("loops", "_packed"), ("in_row", "_in_row")):
        for kind, loop in loops.items():
            name = loop.name + suffix * bool(loop.flag)
            yield f".{member}.{kind} = OG_VARIANTS({name}, {loop.widest})"


class _LoopListing(KernelListing):
    def __init__(self, op: Operator, precision: Kind, slots: Mapping[Node, int]) -> None:
        super().__init__(op, precision, slots)
        self.elements: dict[Node, Code] = {}
        """The values that the loop reads from arrays."""

    def is_read(self, node: object) -> bool:
        return node in self.elements or super().is_read(node)

    def expression(self, node: Node) -> Code:
        if (element := self.elements.get(node)) is None:
            return super().expression(node)
        if node.is_condition:
            return Code(f"{element.at_least(Binding.ATOM)} != 0", Binding.COMPARISON)
        return element
