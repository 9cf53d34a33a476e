"""Random kernels' gradients agree with finite differences, and C gives the evaluation's bits."""

from random import Random

import pytest
import yaml

import opgen
from opgen.commands.verification import slopes
from tests import cases
from tests.sampling import sample

from .support import AGREE, PARAMS, spec

KERNELS = sample(range(100), 8, seed=0)
COMPILED = sample(range(16), 3, seed=0)


class Author:
    """Smooth but for a few kinks, and of moderate size, so that finite differences can tell."""

    FORMS = (
        *(f"({{0}} {symbol} {{1}})" for symbol in "++--***"),
        *(f"{it}({{0}})" for it in ("-", "abs", "tanh", "sigmoid", "erf", "floor")),
        *("{0} / (2 + {1} ** 2)", "rsqrt(1 + {0} ** 2)", "log1p({0} ** 2)", "exp(tanh({0}))"),
        *("min({0}, {1})", "max({0}, {1})", "clip({0}, -k, {1})", "{0} * k", "{0} * 0.3"),
        *(
            "({0} if {1} > 0.2 else {2})",
            "({0} if flag else {1})",
            "({0} if b is None else b * {1})",
        ),
        "(sqrt({0}) if {0} > 0.1 else {1})",
    )

    def __init__(self, seed):
        self.random, self.names = Random(seed), ["x", "x", "w", "v", "t"]

    def number(self, depth):
        if not depth:
            return self.random.choice(self.names)
        operands = (self.number(self.random.randrange(depth)) for _ in range(3))
        return f"({self.random.choice(self.FORMS).format(*operands)})"

    def lines(self, has_axes):
        for number in range(5):
            value = self.number(3)
            if self.random.random() < 0.6:
                axes = self.random.sample(["i", "c", "..."], self.random.randrange(3) * has_axes)
                term = ", ".join([f"{value} * {self.random.choice('xwv')}", *axes])
                value = f"{self.random.choice(['sum', 'mean', 'mean', 'amax'])}({term})"
            yield f"a{number} = tanh({value})" if number % 2 else f"a{number} = {value}"
            self.names += [f"a{number}"] * 2
        yield f"y = {self.number(2)} + a4 * x"
        yield f"z = mean({self.number(1)} * x{', i, ...' * has_axes})"


def operator(number):
    shapes = {"x": ("i", "c", "..."), "w": ["c"], "v": ("i", "..."), "b": ["c"], "z": ["c"]}
    shapes = shapes if number % 4 else dict.fromkeys(shapes)
    kernel = "\n".join(Author(number).lines(has_axes=bool(number % 4)))
    return spec(kernel, PARAMS, **shapes, t=[], y=None) | {"op": f"k{number}"}


def written(folder, numbers):
    path = folder / "random_gradients.yaml"
    path.write_text(yaml.safe_dump_all(map(operator, numbers), sort_keys=False))
    return path


@pytest.mark.parametrize("number", KERNELS)
def test_finite_differences_agree(tmp_path, number):
    op, backward = cases.operators(written(tmp_path, [number])).values()
    assert str(slopes.check(op, backward, number)) == AGREE, op.kernel.source


@pytest.fixture(scope="module")
def specs(tmp_path_factory, quick_builds):
    return written(tmp_path_factory.mktemp("random"), COMPILED)


@pytest.mark.parametrize("number", COMPILED)
def test_the_c_library_gives_the_evaluations_bits(specs, number):
    op, library = cases.operators(specs)[f"k{number}_backward"], opgen.load(specs)
    sizes = [(2, 3, 70), (40, 2, 1), (0, 3, 2), (3, 9, 4)] if op.has_axes else [0, 5, 5000]
    for seed, size in enumerate(sizes * 2):  # Each call asks for other gradients.
        arguments = cases.build(op, [size], seed=(number, seed))
        expected = cases.evaluated(op, arguments)
        cases.call(library, op, arguments)
        cases.assert_same_tensors(op, arguments, expected)
