"""Every type arrives intact, and every kernel gives the bits that Python gets."""

from copy import deepcopy

import pytest

import optimops
from tests import cases
from tests.echo.support import EXPECTED
from tests.library.support import with_decimal_comma


def test_every_type_arrives_under_a_decimal_comma(program, native, tmp_path):
    locale = with_decimal_comma(tmp_path) | {"LANG": "C.UTF-8"}
    wanted = {name: locale[name] for name in ("LOCPATH", "LC_NUMERIC", "LC_ALL", "LANG")}
    assert program.run("Calls", **native, **wanted) == EXPECTED


def from_python(op, arguments):
    cases.call(optimops, op, arguments := deepcopy(arguments))
    return arguments


@pytest.mark.parametrize(
    ("library", "reference"), [("optimops", from_python), ("kernels", cases.evaluated)]
)
def test_every_kernel_gives_the_same_bits(library, reference, calls, program, native, tmp_path):
    (tmp_path / "memory").write_bytes(calls[library].memory)
    program.run(f"SameBits_{library}", tmp_path / "memory", **native)
    memory = (tmp_path / "memory").read_bytes()
    assert memory != calls[library].memory
    for case in calls[library].cases:
        actual = calls[library].afterwards(case, memory)
        cases.assert_same_tensors(case.op, actual, reference(case.op, case.arguments))
