"""The errors that the manual states."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
BOUNDS = dict.fromkeys(["exp", "expm1", "log", "log1p", "tanh", "erf", "sigmoid", "rsqrt"], 2)
BOUNDS |= {"pow": 3, "floor": 0}


def documented(dtype):
    """Each function's worst error, in units in the last place."""
    text = (ROOT / "docs/kernels.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| `(\w+)` \| ([\d.]+) \| ([\d.]+) \|", text)
    return {name: float(single if dtype == "float32" else double) for name, single, double in rows}
