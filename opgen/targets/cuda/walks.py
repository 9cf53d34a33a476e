"""A program of a kernel with named axes, cut into the *walks* that a GPU runs.

A walk goes over the elements along some axes, and either reduces one of those or stores. It
computes all that it needs from the tensors and from earlier reductions, so only their results are
kept in memory. Take `y = x * rsqrt(mean(x * x, n)) * weight`, where x is [..., n]:

    along ..., n    reduce x * x over n
    along ..., n    store y

Walks along the same rows follow each other where they can, so that one launch can run them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from opgen.kernel.program import Program, Reduce, Write, is_uniform
from opgen.kernel.schedule import Pass
from opgen.model.graph import REDUCTIONS, Node, Op, needed_for
from opgen.model.shapes import Along


@dataclass(frozen=True)
class Walk:
    along: Along
    axis: str
    """The one that it reduces, if any."""
    work: Pass
    """Its `loads` include the results of earlier reductions."""


class _Kind(NamedTuple):
    """Goals of one kind can share a walk."""

    along: Along
    axis: str


def walks_of(program: Program, row: str) -> Iterator[Walk]:
    """In running order. `row` is the kernel's last axis."""
    results = {it.result.node for it in program.reductions}
    goals: list[Reduce | Write] = [*program.reductions, *program.writes]
    waits = {it: results.intersection(needed_for([it.takes[0].node])) for it in goals}
    last = None
    while waits:
        last = _next_kind(waits, last, row)
        goals = [it for it, wanted in waits.items() if not wanted and _kind_of(it) == last]
        work = _work(goals)
        yield Walk(*last, work)
        waits = {
            it: own.difference(work.reductions) for it, own in waits.items() if it not in goals
        }


def _kind_of(goal: Reduce | Write) -> _Kind:
    return _Kind(goal.along, goal.result.node.axis if isinstance(goal, Reduce) else "")


def _next_kind(waits: Mapping[Reduce | Write, set[Node]], last: _Kind | None, row: str) -> _Kind:
    """All stores along the same axes share a walk, since one may overwrite what another reads."""
    ready = dict.fromkeys(_kind_of(it) for it, wanted in waits.items() if not wanted)
    waiting = {_kind_of(it) for it, wanted in waits.items() if wanted}

    def rank(kind: _Kind) -> tuple[bool, ...]:
        continues = last == (kind.along, row) and kind.axis in (row, "")
        # A kind that has more goals to come waits for them if it can, which saves a walk.
        return continues, kind.axis == row, bool(kind.axis), kind not in waiting

    return max((it for it in ready if it.axis or it not in waiting), key=rank)


def _work(goals: list[Reduce | Write]) -> Pass:
    roots = [it.takes[0].node for it in goals]
    uniform = set(filter(is_uniform, needed_for(roots)))
    read = {it for it in needed_for(roots) if it.op is Op.LOAD or it.op in REDUCTIONS} - uniform
    nodes = needed_for(roots, known=uniform | read)
    return Pass(
        loads=tuple(it for it in nodes if it in read),
        uniforms=tuple(it for it in nodes if it in uniform and it.literal is None),
        reductions=tuple(it.result.node for it in goals if isinstance(it, Reduce)),
        stores=tuple(it.store for it in goals if isinstance(it, Write)),
        needed=None,
    )
