"""The C runtime from the inside: how its files depend on each other, and what its errors hold."""

from graphlib import TopologicalSorter

import pytest

from tests.library.support import CC, PROGRAMS, generate, run, some_bundled

MENTIONS = """\
<grads|tensor 1 -1> has length 3, but <weights|tensor 0 -1> has length 12
<grads|tensor 1 -1> has length 12, but null data
<grads[3]|tensor 1 3> has shape (2,), but no memory
<grads[11]|tensor 1 11> has shape (), but <weights[11]|tensor 0 11> has shape (2,)
<exp_avgs[1]|tensor 2 1> is on cuda:0, but <weights[0]|tensor 0 0> is on cpu
<exp_avg_sqs[10]|tensor 3 10> is written, but overlaps <grads[2]|tensor 1 2> in memory
<weights[0]|tensor 0 0> has an unsupported dtype: DLPack code 2, 24 bits, 1 lanes
<exp_avgs[4]|tensor 2 4> has dtype float16, but must have dtype float32 or int8 (block8) \
when <weights[4]|tensor 0 4> has dtype float32
<lrs[2]|param 1 2> is -1.0, but must be at least 0.0
<lrs|param 1 -1> is NaN, but must be a number
<lrs|param 1 -1> has length 2, but must have length 12, one value per entry
<betas|param 3 -1>[1] is 1.0, but must be below 1.0
<amsgrad|param 6 -1> is on, but <max_exp_avg_sqs|tensor 4 -1> is not given
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A library's folder, with an object file for each source."""
    specs = some_bundled(tmp_path_factory.mktemp("specs"), "adamw", "multi_sgd_update")
    folder = generate(specs, tmp_path_factory.mktemp("runtime"))
    run(*CC, "-c", "-Iinclude", *folder.glob("src/*/**/*.c"), "src/api.c", cwd=folder)
    return folder


def output_of(program, built):
    sources = [PROGRAMS / f"{program}.c", *built.glob("*.o")]
    run(*CC, "-Iinclude", "-Isrc", *sources, "-lm", "-pthread", "-o", program, cwd=built)
    return run(built / program)


def symbols(built, option):
    """Those of each of the runtime's files."""
    files = [source.stem for source in built.glob("src/runtime/**/*.c")]
    return {it: set(run("nm", "-gj", option, built / f"{it}.o").split()) for it in files}


def test_no_file_calls_one_that_calls_it_back(built):
    defined, used = symbols(built, "--defined-only"), symbols(built, "--undefined-only")
    calls = {it: {other for other in defined if used[it] & defined[other]} for it in used}
    order = list(TopologicalSorter(calls).static_order())  # Raises an error that lists any cycle.
    assert {"errors", "tensors"} <= calls["plan"]
    assert order.index("errors") < order.index("tensors") < order.index("plan")


def test_every_shared_name_has_the_library_in_it(built):
    names = set().union(*symbols(built, "--defined-only").values())
    assert {name for name in names if "optimops_" not in name} == set()


def test_an_error_says_where_it_names_arguments(built):
    *messages, after_other_error = output_of("mentions", built).splitlines()
    assert messages == [f"adamw: {line}" for line in MENTIONS.splitlines()]
    assert after_other_error == "0"


@pytest.mark.parametrize("flag", ["-pthread", "-fopenmp"])
def test_threads_run_each_task_once_for_any_caller_and_after_a_fork(built, flag, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    sources = [PROGRAMS / "tasks.c", "src/runtime/threads.c"]
    run(*CC, flag, "-Iinclude", "-Isrc", *sources, "-o", "tasks", cwd=built)
    assert run(built / "tasks").splitlines() == [
        "7 by default",
        "4 met",
        *["2000 ran once"] * 3,
        "2000 ran once in the child",
    ]
