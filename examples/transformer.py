"""Train a small transformer with optimops's AdamW and with torch's, and plot both losses.

The task is to sort a row of digits. The two runs share their first weights and their batches.
"""

import argparse
from pathlib import Path
from typing import Any

import optimops
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

DIGITS, LENGTH, WIDTH, BATCH = 10, 8, 32, 64


class Sorter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.digits = nn.Embedding(DIGITS, WIDTH)
        self.places = nn.Parameter(torch.randn(LENGTH, WIDTH))
        layers = [
            nn.TransformerEncoderLayer(
                WIDTH, 4, 4 * WIDTH, dropout=0, activation="gelu", batch_first=True, norm_first=True
            )
            for _ in range(2)
        ]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, DIGITS))

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.layers(self.digits(rows) + self.places)
        return logits


def train(adamw: type[torch.optim.AdamW | optimops.torch.AdamW], steps: int) -> list[float]:
    """The loss at each step. Nothing here depends on whose class `adamw` is."""
    torch.manual_seed(0)
    model = Sorter()
    groups: list[dict[str, Any]] = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = adamw(groups, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=5e-3, total_steps=steps)

    losses = []
    for _ in range(steps):
        rows = torch.randint(DIGITS, (BATCH, LENGTH))
        loss = nn.functional.cross_entropy(model(rows).mT, rows.sort().values)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def plot(ours: list[float], torchs: list[float]) -> Figure:
    figure = Figure(figsize=(7, 5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    steps = range(1, len(ours) + 1)
    top.semilogy(steps, torchs, color="tab:orange", linewidth=3.5, label="torch.optim.AdamW")
    top.semilogy(steps, ours, color="navy", linewidth=1, label="optimops.torch.AdamW")
    top.set(title=f"A transformer learns to sort {LENGTH} digits", ylabel="Cross-entropy")
    top.legend()
    bottom.plot(steps, [a - b for a, b in zip(ours, torchs, strict=True)], color="gray")
    bottom.set(xlabel="Step", ylabel="Difference")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--plot", type=Path, default=Path("build/transformer.png"))
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    options.plot.parent.mkdir(parents=True, exist_ok=True)

    torch.set_num_threads(1)  # The model is too small to gain from more.
    ours = train(optimops.torch.AdamW, options.steps)
    torchs = train(torch.optim.AdamW, options.steps)
    print(" step  optimops     torch")
    for step in sorted({*range(0, options.steps, 50), options.steps - 1}):
        print(f"{step + 1:5}  {ours[step]:8.5f}  {torchs[step]:8.5f}")
    plot(ours, torchs).savefig(options.plot, dpi=130)
    print(f"The curves are in {options.plot}")


if __name__ == "__main__":
    main()
