"""The errors that the manual states."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
BOUNDS = dict.fromkeys(["exp", "expm1", "log", "log1p", "tanh", "erf", "sigmoid", "rsqrt"], 2)
BOUNDS |= {"pow": 3, "floor": 0}


def documented():
    """Each function's worst error in float32, in units in the last place."""
    text = (ROOT / "docs/kernels.md").read_text("utf-8")
    return {name: float(ulps) for name, ulps in re.findall(r"(?m)^\| `(\w+)` \| ([\d.]+) \|", text)}
