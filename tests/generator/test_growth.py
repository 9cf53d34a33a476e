"""The generator's work grows in step with a spec. Work is counted in function calls."""

import cProfile
import pstats

import pytest

from opgen.commands.pipeline import generate_files

from .support import TENSOR, read

LISTS = TENSOR.replace("tensor<float32>", "list<tensor<float32>>")


def repeated(line, count):
    return "".join(line.format(n=n) for n in range(count))


def optional_parameters(count):
    params = repeated("  p{n}: optional<float>\n", count)
    kernel = repeated("  if p{n} is not None: x += p{n}\n", count)
    return f"{TENSOR}params:\n{params}kernel: |\n{kernel}"


def chained_totals(count):
    kernel = repeated("  t = t + total(t)\n", count)
    return f"{LISTS}kernel: |\n  t = sum(x)\n{kernel}  x *= t\n"


def branches(count):
    return f"{TENSOR}kernel: |\n" + repeated("  v{n} = x + {n}\n  if v{n} > 0: x = v{n}\n", count)


def tuple_members(count):
    params = f"params: {{p: {{type: tuple<float>, length: {count}}}}}"
    return f"{TENSOR}{params}\nkernel: |\n" + repeated("  x += p[{n}]\n", count)


def calls(text):
    profile = cProfile.Profile()
    profile.runcall(lambda: generate_files(read(text)))
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("spec", [optional_parameters, chained_totals, branches, tuple_members])
def test_each_further_line_costs_the_same(spec):
    _, small, medium, large = (calls(spec(count)) for count in (1, 64, 128, 256))
    assert large - medium < 2.15 * (medium - small)
