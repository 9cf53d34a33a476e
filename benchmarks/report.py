"""Measurements held against their targets, and tables of them for a terminal and in Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

TIMES = "\N{MULTIPLICATION SIGN}"
HEADINGS = ("Work", "Ours", "Peer", "Peer's", "Ratio", "Target", "Met")


@dataclass(frozen=True)
class Speedup:
    """The peer's time over ours: what was measured, and the least that meets the target."""

    measured: float
    required: float


@dataclass(frozen=True)
class Row:
    """One line of the table. Those with a `speedup` get a bar in the plot."""

    work: str
    ours: str
    peer: str
    theirs: str
    ratio: str
    target: str
    met: bool
    speedup: Speedup | None = None

    def cells(self) -> tuple[str, ...]:
        verdict = "yes" if self.met else "NO"
        return self.work, self.ours, self.peer, self.theirs, self.ratio, self.target, verdict

    def __str__(self) -> str:
        peer = self.peer and f"against {self.theirs} for {self.peer}"
        figures = ", ".join(filter(None, [self.ours, peer, self.ratio]))
        return f"{self.work}: {figures} ({self.target}: {'met' if self.met else 'NOT MET'})"


Themes: TypeAlias = Mapping[str, Sequence[Row]]
"""Rows under their headings."""


def faster(work: str, ours: float, peer: str, theirs: float, *, by: float) -> Row:
    """A row whose target is to be at least `by` times as fast as the peer."""
    ratio = theirs / ours
    return Row(
        work,
        duration(ours),
        peer,
        duration(theirs),
        ratio=f"{ratio:.2f}{TIMES} as fast",
        target=f"at least {by:g}{TIMES}",
        met=ratio >= by,
        speedup=Speedup(ratio, by),
    )


def within(work: str, ours: float, peer: str, theirs: float, *, factor: float) -> Row:
    """A row whose target is to take at most `factor` times as long as the peer."""
    ratio = ours / theirs
    return Row(
        work,
        duration(ours),
        peer,
        duration(theirs),
        ratio=f"{ratio:.2f}{TIMES} as long",
        target=f"at most {factor:g}{TIMES}",
        met=ratio <= factor,
        speedup=Speedup(1 / ratio, 1 / factor),
    )


def text(rows: Sequence[Row]) -> str:
    return "\n".join("  ".join(line).rstrip() for line in _aligned(rows))


def markdown(rows: Sequence[Row]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in _aligned(rows))


def duration(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{1e6 * seconds:.1f} \N{MICRO SIGN}s"
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.2f} ms"


def _aligned(rows: Sequence[Row]) -> list[list[str]]:
    """Headings, a rule and the rows, padded to equal widths."""
    lines = [HEADINGS, *(row.cells() for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, tuple("-" * width for width in widths))
    return [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in lines]


def score(*tables: Sequence[Row]) -> str:
    verdicts = [row.met for rows in tables for row in rows]
    return f"{sum(verdicts)} of {len(verdicts)} targets met"
