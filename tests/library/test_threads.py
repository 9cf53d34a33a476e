"""Settings, calls from several threads at once, and calls after a fork."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import optimops
from tests.library.support import PROBE, ones, refused, run_python


def test_the_thread_count_is_set_and_restored():
    default = optimops.get_num_threads()
    optimops.set_num_threads(default + 1)
    assert optimops.get_num_threads() == default + 1
    optimops.set_num_threads(0)
    assert optimops.get_num_threads() == default


@pytest.mark.parametrize(
    ("count", "kind", "predicate"),
    [
        (-1, ValueError, "is -1, but must be 1 to 1024, or 0 for the default"),
        (1025, ValueError, "is 1025, but must be 1 to 1024, or 0 for the default"),
        (2**32 + 1, ValueError, "is 4294967297, out of range for int32"),
        (2.0, TypeError, "has type float, but must be an integer"),
    ],
)
def test_a_bad_thread_count(count, kind, predicate):
    with refused(kind, f"set_num_threads: count {predicate}"):
        optimops.set_num_threads(count)


def test_an_unknown_instruction_set():
    best = optimops.get_instruction_set()
    choices = "".join("baseline, avx2, avx512".partition(best)[:2])
    message = f"set_instruction_set: 'avx1024' is not available here; choose from {choices}"
    with refused(ValueError, message):
        optimops.set_instruction_set("avx1024")
    assert optimops.get_instruction_set() == best


def test_threads_get_their_own_results_and_their_own_errors():
    start = threading.Barrier(4)

    def work(number):
        w, g = ones(70_000, 70_000, dtype="float16")
        start.wait()
        for _ in range(25):
            optimops.multi_sgd_update([w], [g], lrs=number, wds=0)
            with refused(ValueError, f"adamw: steps is {-number}, but must be at least 1"):
                optimops.adamw([], [], [], [], steps=-number)
        return set(w.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1, 2, 3, 4])) == [{-24}, {-49}, {-74}, {-99}]


def test_threads_that_share_a_bound_call_lose_no_update():
    w, g = ones(70_000, 70_000)
    step = optimops.bind.multi_sgd_update([w], [g])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda lr: step(lrs=lr, wds=0), range(100)))
    assert set(w.tolist()) == {1 - 4950}


def test_python_runs_while_a_kernel_does():
    """With forced switches off, the main thread can only run if the call lets go of the GIL."""
    w, g = ones(1_000_000, 1_000_000)
    step, seen = optimops.bind.multi_sgd_update([w], [g]), threading.Event()

    def work():
        for _ in range(2000):
            if not seen.is_set():
                step(lrs=1, wds=0)

    optimops.set_num_threads(1)
    worker, interval = threading.Thread(target=work), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        while worker.is_alive() and not seen.wait(0.0001):
            if w[0] != w[-1]:
                seen.set()
    finally:
        worker.join()
        sys.setswitchinterval(interval)
    assert seen.is_set()


def test_a_forked_child_finishes_with_the_same_result():
    x = np.arange(300_000.0) % 7
    script = """
        import os, signal, numpy as np, optimops
        optimops.set_num_threads(2)
        x = np.arange(300_000.0) % 7
        bound = optimops.bind.multi_sum_sq([x])
        print(bound().item(), flush=True)
        if os.fork() == 0:
            signal.alarm(60)
            optimops.set_num_threads(2)
            print(bound().item(), optimops.multi_sum_sq([x]).item(), flush=True)
            os._exit(0)
        print(os.wait()[1], optimops.get_num_threads(), bound().item())
    """
    total = (x * x).sum().item()
    assert run_python(script).splitlines() == [f"{total}", f"{total} {total}", f"0 2 {total}"]


def test_a_child_finishes_with_a_library_that_it_loads_after_another_one_made_threads(probe):
    script = f"""
        import os, signal, numpy as np, opgen
        x = np.ones(300_000)
        other = opgen.load({str(PROBE)!r})
        other.set_num_threads(2)
        other.echo(x.copy(), which="flags")
        if os.fork() == 0:
            signal.alarm(20)
            import optimops
            optimops.set_num_threads(2)
            print(optimops.multi_sum_sq([x]).item(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_python(script).split() == ["300000.0", "0"]


def test_a_child_forked_during_another_threads_bound_call_can_make_that_call():
    script = """
        import os, signal, threading, numpy as np, optimops
        w = np.ones(3)
        step = optimops.bind.multi_sgd_update([w], [np.ones(3)])
        inside, leave = threading.Event(), threading.Event()
        def slow_rates():
            inside.set()
            leave.wait()
            yield 1.0
        threading.Thread(target=lambda: step(lrs=slow_rates(), wds=0)).start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(20)
            step(lrs=0.25, wds=0)
            print(w[0], flush=True)
            os._exit(0)
        print(os.wait()[1])
        leave.set()
    """
    assert run_python(script).split() == ["0.75", "0"]
