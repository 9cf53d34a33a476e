"""Calls with enough entries for the planner's short cuts, which must change no answer."""

import numpy as np
import pytest

import opgen
import optimops
from tests.library.support import ones, refused

SCALARS = """\
op: scalars
doc: Stores what is computed once for each entry, from all that it can depend on.
dtypes: {T: [float32, float64]}
tensors:
  tensors: {type: list<tensor<T>>, access: inout, each: x}
params:
  small: {type: tuple<int32>, each: a, min: 0}
  large: {type: optional<tuple<double>>, each: b}
kernel: |
  value = a + 100 * numel(x) + 1000 * (round_like(2 ** 24 + 1, x) - 2 ** 24)
  if b is not None:
      value += 10 * b
  x = value
"""


def in_runs(random, count, choices):
    """Values that change at every entry, seldom or never."""
    changes = random.random(count) < random.choice([0, 0.03, 0.3, 1])
    return [choices[index] for index in np.cumsum(changes) % len(choices)]


@pytest.fixture(scope="module")
def scalars(tmp_path_factory, quick_builds):
    specs = tmp_path_factory.mktemp("scalars")
    (specs / "library.yaml").write_text("library: entries\nversion: 1.0.0\n")
    (specs / "scalars.yaml").write_text(SCALARS)
    return opgen.load(specs).scalars


def test_each_entry_has_scalars_of_its_own(scalars):
    random = np.random.default_rng(0)
    for count in range(1, 150):
        small, large, sizes = (in_runs(random, count, [1, 2, 3]) for _ in range(3))
        dtypes = in_runs(random, count, ["float32", "float64"])
        tensors = list(map(np.zeros, sizes, dtypes))
        has_large = count % 3 > 0
        scalars(tensors, small=small, large=large if has_large else None)
        assert [tensor[0] for tensor in tensors] == [
            a + 10 * b * has_large + 100 * size + 1000 * (dtype == "float64")
            for a, b, size, dtype in zip(small, large, sizes, dtypes, strict=True)
        ]


@pytest.mark.parametrize("bad", [0, 1, 38, 39])
def test_a_bad_value_among_equal_ones(bad):
    lrs = [0.5] * bad + [-0.5] * (40 - bad)
    message = f"multi_sgd_update: lrs[{bad}] is -0.5, but must be at least 0.0"
    with refused(ValueError, message):
        optimops.multi_sgd_update(ones(*[2] * 40), ones(*[2] * 40), lrs=lrs, wds=0)


@pytest.mark.parametrize("count", [8, 9, 16, 17, 100, 1500])
@pytest.mark.parametrize("spacing", ["touching", "clustered"])
def test_one_overlap_among_shuffled_tensors(count, spacing):
    random = np.random.default_rng(count)
    gaps = random.pareto(0.7, 2 * count).clip(0, 1e5) * (spacing == "clustered")
    starts = random.permutation(np.cumsum(2 + gaps.astype(int)))
    buffer = np.zeros(starts.max() + 2, "float32")
    views = [buffer[start : start + 2] for start in starts]
    weights, grads = views[:count], views[count:]
    optimops.multi_sgd_update(weights, grads, lrs=1, wds=0)

    for weight, grad in random.integers(count, size=(10, 2)):
        start = starts[weight] + random.integers(2)
        bad = [*grads[:grad], np.broadcast_to(buffer[start : start + 1], 2), *grads[grad + 1 :]]
        message = f"weights[{weight}] is written, but overlaps grads[{grad}] in memory"
        with refused(ValueError, f"multi_sgd_update: {message}"):
            optimops.multi_sgd_update(weights, bad, lrs=1, wds=0)


def test_one_tensor_given_many_times():
    weights, grads = ones(*[2] * 50), ones(2) * 50
    optimops.multi_sgd_update(weights, grads, lrs=1, wds=0)
    assert np.array_equal(weights, np.zeros((50, 2)))
    message = "multi_sgd_update: weights[1] is written, but overlaps weights[0] in memory"
    with refused(ValueError, message):
        optimops.multi_sgd_update(grads, weights, lrs=1, wds=0)
