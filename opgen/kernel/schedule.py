"""A graph put in running order.

Each entry has a row of *slots*, doubles that carry values from one step to the next:

1. The planner fills the host's slots from the parameters.
2. Each `Pass` goes over the elements. Its reductions end in slots; only the last one stores.
   Each `Total` adds a value over the entries. A step that is not `needed` is skipped, and what
   is then computed from its slots is never selected.
   With named axes, a `Program` takes the place of the passes between two totals.
3. The results are computed into slots, and then stored in their per-entry or per-call tensors.

Other values that do not depend on an element are recomputed from the slots by the step that
needs them. That costs a few operations, and saves a GPU a launch. The exception is a long chain of
totals, in which some keep values in slots for the totals after them. And since the CPU enters a
pass's loop every few hundred elements, it first puts in slots what is slow to recompute there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import TypeAlias

from opgen.kernel.builder import Builder
from opgen.kernel.needs import PathCondition, condition_for, needs_of
from opgen.kernel.program import Compute, Program, instructions, is_slow
from opgen.model.bodies import Kernel, Store
from opgen.model.graph import PER_ELEMENT, REDUCTIONS, Node, Op, needed_for
from opgen.model.signature import TensorField

_MOST_REPEATED = 32  # The operations of one total's term that a later total may compute again.


@dataclass(frozen=True)
class Pass:
    loads: tuple[Node, ...]
    uniforms: tuple[Node, ...]
    """What the loop uses that is the same for all elements of an entry."""
    reductions: tuple[Node, ...]
    stores: tuple[Store, ...]
    needed: Node | None
    """The host's condition for running it; None if it always runs."""
    keeps: Mapping[Node, int] = field(default_factory=dict)
    """The values of its uniforms that a back end may compute beforehand, into slots."""

    @property
    def reads(self) -> tuple[TensorField, ...]:
        return tuple(node.field for node in self.loads if isinstance(node.field, TensorField))

    @property
    def writes(self) -> tuple[TensorField, ...]:
        return tuple(store.tensor for store in self.stores)

    @cached_property
    def optionals(self) -> tuple[TensorField, ...]:
        return tuple(dict.fromkeys(t for t in self.reads + self.writes if t.optional))

    @cached_property
    def guards(self) -> tuple[Node, ...]:
        """The uniforms that say whether one of its own tensors is given."""
        return tuple(n for n in self.uniforms if n.op is Op.PRESENT and n.field in self.optionals)

    @property
    def outputs(self) -> list[Node]:
        """What one element yields: its stores, then its terms of the reductions."""
        return [store.value for store in self.stores] + [node.args[0] for node in self.reductions]


@dataclass(frozen=True)
class Total:
    node: Node
    needed: Node | None
    reads: Mapping[Node, int] = field(default_factory=dict)
    """The slots that its term reads."""
    keeps: Mapping[Node, int] = field(default_factory=dict)
    """The parts of its term that it leaves in slots for later totals."""


Step: TypeAlias = Pass | Program | Total
_Needed: TypeAlias = Callable[[Iterable[Node | Store]], Node | None]
"""The host's condition under which any of the values or stores matters."""


@dataclass(frozen=True)
class Schedule:
    host: tuple[Node, ...]
    steps: tuple[Step, ...]
    results: tuple[Store, ...]
    slots: Mapping[Node, int]
    """Where the host's values, reductions and totals are. Those that totals keep follow, then those
    that passes keep, and then the results."""

    @cached_property
    def kept(self) -> list[Node]:
        keepers = (step.loops if isinstance(step, Program) else [step] for step in self.steps)
        slots = {slot: node for own in keepers for it in own for node, slot in it.keeps.items()}
        return [slots[slot] for slot in sorted(slots)]

    @property
    def result_slots(self) -> dict[int, Store]:
        return dict(enumerate(self.results, len(self.slots) + len(self.kept)))


def schedule(kernel: Kernel) -> Schedule:
    nodes, stores, graph = kernel.nodes, kernel.stores, Builder(kernel.nodes)
    results = [store for store in stores if kernel.axes[store.tensor.name] != PER_ELEMENT]
    element_stores = [store for store in stores if store not in results]
    reductions = [node for node in nodes if node.op in REDUCTIONS and not node.along]
    totals = [node for node in nodes if node.op is Op.TOTAL]

    def path_of(store: Store) -> PathCondition:
        return frozenset([(graph.present(store.tensor), True)] if store.tensor.optional else [])

    needs = needs_of((store.value, path_of(store)) for store in stores)

    def needed(goals: Iterable[Node | Store]) -> Node | None:
        paths = ([path_of(it)] if isinstance(it, Store) else needs[it] for it in goals)
        return condition_for((path for own in paths for path in own), graph)

    make_steps = _programs if kernel.has_axes else _passes
    steps = list(make_steps(kernel, reductions, totals, element_stores, needed))
    programs = [step for step in steps if isinstance(step, Program)]

    wanted = {store.value for store in results}
    wanted.update(arg for node in nodes if not node.is_on_host for arg in node.args)
    wanted = {node for node in wanted if node.is_on_host and node.literal is None}
    wanted.update(step.needed for step in steps if step.needed)
    wanted.update(it.needed for step in programs for it in step.reductions if it.needed)
    host = sorted(wanted, key=lambda node: node.index)
    slots = {node: slot for slot, node in enumerate(host + reductions + totals)}
    shared = _share_terms([step for step in steps if isinstance(step, Total)], nodes, slots)
    free = count(len(slots) + sum(len(total.keeps) for total in shared.values()))

    def keeps(uniforms: Iterable[Node]) -> dict[Node, int]:
        return {node: next(free) for node in _slow_uniforms(uniforms, slots)}

    def with_slots(step: Step) -> Step:
        if isinstance(step, Total):
            return shared[step.node]
        if isinstance(step, Pass):
            return replace(step, keeps=keeps(step.uniforms))
        own = [
            replace(it, keeps=keeps(it.uniforms)) if isinstance(it, Compute) else it
            for it in step.instructions
        ]
        return replace(step, instructions=own)

    return Schedule(tuple(host), tuple(map(with_slots, steps)), tuple(results), slots)


def _passes(
    kernel: Kernel, reductions: list[Node], totals: list[Node], stores: list[Store], needed: _Needed
) -> Iterator[Step]:
    last = max([it.value.depth + 1 for it in stores] + [it.depth for it in reductions], default=0)
    for number in range(last + 1):
        ending = [node for node in reductions if node.depth == number]
        written = stores if number == last else []
        if number:
            yield _make_pass(ending, written, needed([*ending, *written]))
        yield from (Total(node, needed([node])) for node in totals if node.depth == number)


def _programs(
    kernel: Kernel, reductions: list[Node], totals: list[Node], stores: list[Store], needed: _Needed
) -> Iterator[Step]:
    """A program before each round of totals, with what their terms need, and one after the last."""
    rounds: dict[Node, int] = {}
    for node in kernel.nodes:
        rounds[node] = max((rounds[arg] for arg in node.args), default=0) + (node.op is Op.TOTAL)
    earlier = set(totals)
    for number in range(1, max(rounds.values()) + 1):
        due = [node for node in totals if rounds[node] == number]
        terms = set(needed_for(due))
        if ending := [node for node in reductions if node in terms and node not in earlier]:
            yield Program(instructions(kernel, ending, earlier, lambda _: None), needed(ending))
        earlier.update(ending)
        yield from (Total(node, needed([node])) for node in due)
    goals: list[Node | Store] = [*(node for node in reductions if node not in earlier), *stores]
    if goals:
        yield Program(instructions(kernel, goals, earlier, lambda it: needed([it])), needed(goals))


def _share_terms(
    totals: list[Total], nodes: list[Node], slots: Mapping[Node, int]
) -> dict[Node, Total]:
    """The totals with `reads` and `keeps`, without which each would repeat all before it."""
    # For each node, the last total whose term computes it, and the nodes that use it.
    last = {total.node: number for number, total in enumerate(totals)}
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in reversed(nodes):
        for arg in node.args if node in last else ():
            if arg not in slots:
                last[arg] = max(last.get(arg, 0), last[node])
                users[arg].append(node)

    known, shared = dict(slots), {}
    for number, total in enumerate(totals):
        term = needed_for(total.node.args, known)
        reads = {node: known[node] for node in term if node in known}
        computed = dict.fromkeys(node for node in term if node.args and node not in known)
        keeps = {}
        for node in computed if len(computed) > _MOST_REPEATED else ():
            if any(last[user] > number and user not in computed for user in users[node]):
                keeps[node] = known[node] = len(known)
        # Later totals rely on what it keeps, so it cannot be skipped.
        needed = None if keeps else total.needed
        shared[total.node] = replace(total, needed=needed, reads=reads, keeps=keeps)
    return shared


def _slow_uniforms(uniforms: Iterable[Node], slots: Mapping[Node, int]) -> list[Node]:
    """All that are in no slot, if any takes more than a few instructions. Otherwise none."""
    values = [node.args[0] if node.op is Op.BROADCAST else node for node in uniforms]
    values = [node for node in dict.fromkeys(values) if node not in slots]
    work = [node for node in needed_for(values, slots) if node not in slots]
    return values if any(it.op is Op.LOAD or is_slow(it) for it in work) else []


def _make_pass(reductions: list[Node], stores: list[Store], needed: Node | None) -> Pass:
    roots = [store.value for store in stores] + [node.args[0] for node in reductions]
    uniform = {n for n in needed_for(roots) if n.op is Op.BROADCAST or not n.per_element}
    nodes = needed_for(roots, known=uniform)
    return Pass(
        loads=tuple(n for n in nodes if n.op is Op.LOAD and n.per_element),
        uniforms=tuple(n for n in nodes if n in uniform and n.literal is None),
        reductions=tuple(reductions),
        stores=tuple(stores),
        needed=needed,
    )
