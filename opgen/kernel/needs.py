"""Finds the parameters under which a value can reach a result, so that needless steps are skipped.

A value is needed on some paths through the selects. A path is a set of host conditions, each with
the outcome that it must have. Dropping a condition from a path is always safe: it only makes
a step run more often.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial, reduce
from typing import TypeAlias

from opgen.kernel.builder import Builder
from opgen.model.graph import PER_CALL, Node, Op, needed_for

PathCondition: TypeAlias = frozenset[tuple[Node, bool]]
Need: TypeAlias = frozenset[PathCondition]

# Nested branches multiply the paths. These keep the analysis linear.
_MOST_PATHS = 8
_MOST_CONDITIONS = 8


def needs_of(roots: Iterable[tuple[Node, PathCondition]]) -> Mapping[Node, Need]:
    """The need of all that the roots depend on. Each root comes with its own path."""
    found: dict[Node, set[PathCondition]] = defaultdict(set)
    for root, path in roots:
        found[root].add(path)
    needs = {}
    for node in reversed(needed_for(list(found))):
        needs[node] = need = _simplified(found.pop(node))
        if node.op is Op.TOTAL:  # One entry that wants a total needs the terms of all.
            need = frozenset(frozenset(c for c in p if c[0].axes == PER_CALL) for p in need)
        for arg, test, outcome in _uses(node):
            guard = {(test, outcome)} if test and test.is_on_host else set()
            found[arg].update(
                path | guard if len(path) < _MOST_CONDITIONS else path for path in need
            )
    return needs


def condition_for(paths: Iterable[PathCondition], graph: Builder) -> Node | None:
    """The host condition that holds if one of the paths does; None if that is always."""
    need = _simplified(paths)
    if frozenset() in need:
        return None
    ordered = sorted(sorted((test.index, outcome, test) for test, outcome in path) for path in need)
    tests = [[t if outcome else graph.apply(Op.NOT, t) for _, outcome, t in p] for p in ordered]
    alternatives = [reduce(partial(graph.apply, Op.AND), path) for path in tests]
    return reduce(partial(graph.apply, Op.OR), alternatives)


def _uses(node: Node) -> Iterator[tuple[Node, Node | None, bool]]:
    """Each argument, with the condition and outcome without which its value does not matter."""
    if node.op is Op.SELECT:
        test, if_true, if_false = node.args
        yield from ((test, None, True), (if_true, test, True), (if_false, test, False))
    elif node.op in (Op.AND, Op.OR) and not node.is_on_host:
        left, right = node.args
        yield from ((left, right, node.op is Op.AND), (right, left, node.op is Op.AND))
    else:
        yield from ((arg, None, True) for arg in node.args)


def _simplified(paths: Iterable[PathCondition]) -> Need:
    paths = set(paths)
    # Wanted whichever way a condition goes is wanted without that condition.
    paths |= {p - {(t, o)} for p in paths for t, o in p if p - {(t, o)} | {(t, not o)} in paths}
    if len(paths) > _MOST_PATHS:
        return frozenset({frozenset.intersection(*paths)})
    return frozenset(path for path in paths if not any(other < path for other in paths))
