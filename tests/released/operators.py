"""The calls whose results are recorded: every operator, in every combination of dtypes.

An operator is described by its entry in the release's `opgen dump --format json`.
"""

import re
from itertools import cycle, islice, product

import numpy as np

from . import bits

# The last three lie around the boundaries of the chunks that threads and reductions work in.
SHAPES = [0, 1, 2, 7, (3, 5), 31, 33, 130, 4095, 4097, 8193]
# Few enough elements that some reductions over special values stay finite.
SMALL_SHAPES = [1, 1, 2, 2, 3, 3, 5, 67, 515]

GIVEN = object()
"""Stands for an optional tensor that is passed."""
SINGLE_VALUES = {"variance", "finite"}
"""The tensors of one element in operators that have no lists."""

# Each operator's calls. A list has values for the entries, and is repeated as needed.
RATES = {"lrs": [0.1, 0.003, 1.5], "wds": [0.0, 0.07]}
STEPS = {"steps": [1, 2, 7, 1000]}
CLIPPED = {"rescale_grad": 0.7, "clip_gradient": 0.4}
CALLS = {
    "adamw": [
        STEPS,
        STEPS | RATES | {"betas": (0.8, 0.95), "eps": 1e-3, "maximize": True},
        STEPS | {"amsgrad": True, "max_exp_avg_sqs": GIVEN, "max_grad_norm": 0.3},
        STEPS | RATES | {"master_weights": True, "masters": GIVEN},
    ],
    "lamb": [STEPS, STEPS | RATES | {"betas": (0.8, 0.95), "adaptives": [True, False, True]}],
    "lars": [{}, RATES | {"momentum": 0.3, "eps": 1e-3, "adaptives": [True, False, True]}],
    "lion": [{}, RATES | {"betas": (0.8, 0.95)}],
    "multi_lars": [{"eta": 0.01, "eps": 1e-6}, {"eta": 0.3, "eps": 0, "rescale_grad": 0.7}],
    "multi_sgd_mom_update": [RATES, RATES | CLIPPED | {"momentum": 0.9}],
    "multi_sgd_update": [RATES, RATES | CLIPPED],
    "multi_sum_sq": [{}],
    "preloaded_multi_sgd_mom_update": [{}, CLIPPED | {"momentum": 0.9}],
    "sgd": [
        {},
        STEPS | RATES | {"momentum": 0.9, "dampening": 0.2, "momentum_buffers": GIVEN},
        {"momentum": 0.9, "nesterov": True, "maximize": True, "momentum_buffers": GIVEN},
    ],
    # tests/kernels
    "clipped_step": [{}, {"max_norm": 0.3, "trust": False}],
    "convert": [{}, {"scale": 0.3}],
    "functions": [{}, {"limit": 0.3}],
    "optionals": [
        {},
        dict.fromkeys(["masks", "errors", "rates"], GIVEN),
        dict.fromkeys(["averages", "masks", "errors", "rates", "norms", "count"], GIVEN),
    ],
    "options": [
        {"lrs": [0.1, 0.3]},
        {"lrs": 0.1, "mode": "signed", "frozen": [False, True], "negate": True, "lambda_": -3},
        {"lrs": 0.1, "mode": "scaled", "decays": [0.1, 0.0], "ceiling": 0.3, "halve": True},
    ],
    "powers": [{"exponents": [-9, 0, 1, 2, 5]}, {"exponents": 3, "base": 1.1, "count": 40}],
    "sometimes": [
        {"centres": False, "shares": False, "mode": "none", "checked": True},
        {"centres": [True, False], "shares": [False, True], "mode": "peak", "checked": False},
        {"centres": True, "shares": [True, False], "mode": "both", "checked": False},
    ],
    "standardize": [{}, {"eps": 0.3}],
    "statistics": [{}],
}


def digests(package, op):
    """A digest of all that the operator's calls write, for each combination of dtypes."""
    return {
        " ".join(map("=".join, dtypes.items())): bits.digest(_results(package, op, dtypes))
        for row in op["dtypes"] or [{}]
        for dtypes in (dict(zip(row, chosen, strict=True)) for chosen in product(*row.values()))
    }


def _results(package, op, dtypes):
    has_lists = any("list<" in tensor["type"] for tensor in op["tensors"])
    for options, kind in product(CALLS[op["name"]], bits.KINDS):
        shapes = SHAPES if kind == "ordinary" else SMALL_SHAPES
        for entries in [shapes] if has_lists else [[shape] for shape in shapes]:
            arguments = {
                name: list(islice(cycle(value), len(entries))) if isinstance(value, list) else value
                for name, value in options.items()
            }
            written = []
            for tensor in op["tensors"]:
                if "optional<" in tensor["type"] and tensor["name"] not in options:
                    continue
                arrays = _arrays(tensor, _shapes(tensor, entries, has_lists), dtypes, kind)
                arguments[tensor["name"]] = arrays if "list<" in tensor["type"] else arrays[0]
                written += arrays if tensor["access"] != "in" else []
            getattr(package, op["name"])(**arguments)
            yield from written


def _shapes(tensor, entries, has_lists):
    if tensor["per_entry"]:
        return [len(entries)]
    is_single = "list<" not in tensor["type"] if has_lists else tensor["name"] in SINGLE_VALUES
    return [1] if is_single else entries


def _arrays(tensor, shapes, dtypes, kind):
    name, dtype = tensor["name"], re.search(r"tensor<(\w+)>", tensor["type"])[1]
    arrays = [
        bits.array(f"{name} {entry}", shape, dtypes.get(dtype, dtype), kind)
        for entry, shape in enumerate(shapes)
    ]
    # The root of a negative sum of squares would turn whole results into NaN.
    return [np.abs(it) for it in arrays] if "_sq" in name and kind != "special" else arrays
