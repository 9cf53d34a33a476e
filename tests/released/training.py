"""Short training runs, which a release interrupts to save its optimizer and then finishes."""

import numpy as np

import optimops

from . import bits

# Each group's weights, as shapes and dtypes. LATE has no gradient until after the save.
GROUPS = [
    [((2, 3), "float32"), (5, "bfloat16"), (2, "float64")],
    [(3, "float16"), (2, "float32")],
    [(4, "bfloat16")],
]
LATE = 4
STEPS_BEFORE, STEPS_AFTER = (1, 2), (3, 4)

# Each run's class, its options, and those of the second group. No option is at its default, so
# one that is lost on the way changes the result.
ADAM = {"lr": 0.1, "betas": (0.8, 0.95), "eps": 1e-3, "weight_decay": 0.2}
RUNS = {
    "adamw": ("AdamW", ADAM | {"amsgrad": True, "master_weights": True}, {"maximize": True}),
    "adamw_clipped": ("AdamW", ADAM | {"max_grad_norm": 0.5}, {"weight_decay": 0}),
    "lamb": ("LAMB", ADAM, {"adaptive": False}),
    "lars": (
        "LARS",
        {"lr": 0.3, "momentum": 0.7, "trust_coefficient": 0.1, "eps": 1e-3, "weight_decay": 0.2},
        {"adaptive": False},
    ),
    "lion": ("Lion", {"lr": 0.1, "betas": (0.6, 0.8), "weight_decay": 0.2}, {"weight_decay": 0}),
    "sgd": (
        "SGD",
        {"lr": 0.1, "momentum": 0.7, "dampening": 0.1, "weight_decay": 0.2},
        {"nesterov": True, "dampening": 0, "maximize": True},
    ),
}


def weights_of(optimizer):
    return [weight for group in optimizer.param_groups for weight in group["params"]]


class Training:
    """The runs with `optimops.optim`. The last four methods are all that torch does otherwise."""

    classes = "optim"

    def new(self, run):
        """The run's optimizer, before any step."""
        name, options, second = RUNS[run]
        groups = [
            {"params": [self.tensor(bits.array(f"w {it}", *it)) for it in group]}
            for group in GROUPS
        ]
        groups[1] |= second | {"name": "second", "lr": self.tensor(np.float32(0.0625))}
        groups[2] |= {"state_dtype": groups[2]["params"][0].dtype}
        return getattr(getattr(optimops, self.classes), name)(groups, **options)

    def interrupted(self, run, late=LATE):
        """The optimizer at the point where it is saved."""
        optimizer = self.new(run)
        self._train(optimizer, STEPS_BEFORE, late)
        return optimizer

    def blank(self, run):
        """A new optimizer with default options, on the weights as they were at the save."""
        trained = self.interrupted(run)
        return type(trained)([{"params": group["params"]} for group in trained.param_groups])

    def finish(self, optimizer):
        """Takes the remaining steps, and returns digests of the weights and of each state."""
        self._train(optimizer, STEPS_AFTER, late=None)
        found = {"weights": weights_of(optimizer)}
        for state in self.states(optimizer):
            for key, value in state.items():
                found.setdefault(key, []).append(np.int64(value) if key == "step" else value)
        return {key: bits.digest(map(self.array, values)) for key, values in found.items()}

    def _train(self, optimizer, steps, late):
        weights = [weight for group in GROUPS for weight in group]
        for step in steps:
            grads = [
                None if position == late else self.tensor(bits.array(f"g {step} {it}", *it))
                for position, it in enumerate(weights)
            ]
            self.step(optimizer, grads)

    def tensor(self, array):
        return array

    def array(self, tensor):
        return tensor

    def step(self, optimizer, grads):
        optimizer.step(grads)

    def states(self, optimizer):
        return optimizer.state
