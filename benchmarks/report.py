"""Measurements held against their targets, as a terminal table, Markdown and a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

TIMES = "\N{MULTIPLICATION SIGN}"
HEADINGS = ("Work", "Ours", "Peer", "Peer's", "Ratio", "Target", "Met")


@dataclass(frozen=True)
class Speedup:
    """The peer's time over ours: what was measured, and the least that meets the target."""

    measured: float
    required: float


@dataclass(frozen=True)
class Row:
    """One line of the table. Those with a `speedup` are also plotted."""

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


def write(stem: Path, machine: str, rows: Sequence[Row]) -> None:
    """Write the table to `stem`.md and the plot to `stem`.png."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    page = f"{machine}\n\n{markdown(rows)}\n"
    stem.with_suffix(".md").write_text(page, encoding="utf-8", newline="\n")
    if any(row.speedup for row in rows):
        _plot(machine, rows).savefig(stem.with_suffix(".png"), dpi=130)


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


def _plot(machine: str, rows: Sequence[Row]) -> Figure:
    """Bars that grow from parity on a log scale, where 1.1 and 20 are both legible."""
    plotted = [(row, row.speedup) for row in rows if row.speedup]
    figure = Figure(figsize=(9, 1.4 + 0.45 * len(plotted)), layout="constrained")
    axes = figure.subplots()

    for y, (row, speedup) in enumerate(plotted):
        colour = "#2f6fad" if row.met else "#d1642a"
        axes.barh(y, speedup.measured - 1, left=1, height=0.55, color=colour)
        axes.annotate(
            f"{speedup.measured:.2f}{TIMES}{'' if row.met else ', below target'}",
            (max(speedup.measured, speedup.required, 1), y),
            xytext=(7, 0),
            textcoords="offset points",
            va="center",
            fontsize=9,
        )
    positions = range(len(plotted))
    targets = [speedup.required for _, speedup in plotted]
    axes.plot(targets, positions, "k|", markersize=20, markeredgewidth=1.5)
    axes.axvline(1, color="0.6", linewidth=0.8)

    extent = [1, *targets, *(speedup.measured for _, speedup in plotted)]
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}{TIMES}" for tick in ticks])
    axes.set_xlim(0.85 * min(extent), 2.5 * max(extent))
    axes.set_xlabel("Speed relative to the peer (higher is better; a black mark is the target)")
    axes.set_yticks(positions, [f"{row.work}\nvs {row.peer}" for row, _ in plotted], fontsize=8.5)
    axes.invert_yaxis()
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
    figure.suptitle(machine, fontsize=8, color="0.35")
    return figure
