"""Threads take turns at an optimizer."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from optimops import optim
from tests.library.support import ones, run_python

from .support import assert_waits_for_a_step


def counter(size=2):
    """With gradients of 1, each step takes 1 from every element of two weights, in two calls."""
    groups = [{"params": np.zeros(size), "dampening": dampening} for dampening in (0, 0.5)]
    return optim.SGD(groups, lr=1)


def test_steps_from_several_threads_all_count():
    optimizer = counter(5000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: optimizer.step([np.ones(5000), np.ones(5000)]), range(200)))
    assert optimizer.state == [{"step": 200}] * 2
    assert [set(group["params"][0]) for group in optimizer.param_groups] == [{-200}] * 2


ACTIONS = {
    "step": lambda it, path: it.step([None, None]),
    "save": lambda it, path: it.save(path),
    "load": lambda it, path: it.load(path),
    "add_param_group": lambda it, path: it.add_param_group({"params": ones(1)}),
    "pickle": lambda it, path: pickle.dumps(it),
    "deepcopy": lambda it, path: copy.deepcopy(it),
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=list(ACTIONS))
def test_whatever_touches_the_state_waits_for_a_step(action, tmp_path):
    optimizer = counter()
    optimizer.save(path := tmp_path / "saved")
    assert_waits_for_a_step(
        lambda: optimizer.step([np.ones(2), np.ones(2)]), lambda: action(optimizer, path)
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_step_waits_until_a_copy_is_complete(clone):
    optimizer = counter()
    thread = threading.Thread(target=optimizer.step, args=[[np.ones(2), np.ones(2)]])

    class StepsWhenCopied:
        def __reduce__(self):
            thread.start()
            thread.join(0.05)
            return int, ()

    optimizer.param_groups[1]["name"] = StepsWhenCopied()
    twin = clone(optimizer)
    thread.join()
    assert (twin.state, optimizer.state) == ([{}, {}], [{"step": 1}] * 2)


@pytest.mark.parametrize("clone", [copy.deepcopy, pickle.dumps])
def test_a_copy_that_fails_ends_its_turn(clone):
    optimizer = counter()
    optimizer.param_groups[1]["name"] = threading.Lock()
    with pytest.raises(TypeError) as kept_alive:
        clone(optimizer)
    thread = threading.Thread(target=optimizer.step, args=[[np.ones(2), None]], daemon=True)
    thread.start()
    thread.join(60)
    assert "cannot pickle" in str(kept_alive.value)
    assert optimizer.state == [{"step": 1}, {}]


def test_a_pickle_holds_nothing_of_the_turns():
    data = pickle.dumps(counter())
    assert (b"turns" in data, b"_mutex" in data) == (False, False)


def test_a_child_forked_during_another_threads_step_can_step():
    source = """
        import os, threading, numpy as np, optimops
        from optimops._runtime.calls import Call

        inside, run = threading.Event(), Call.run
        Call.run = lambda *_: (inside.set(), threading.Event().wait())
        optimizer = optimops.optim.SGD([weight := np.zeros(1)], lr=1)
        threading.Thread(target=optimizer.step, args=[[np.ones(1)]], daemon=True).start()
        inside.wait()
        if os.fork() == 0:
            Call.run = run
            threading.Timer(60, os._exit, [1]).start()
            optimizer.step([np.ones(1)])
            print(weight, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(source) == "[-1.]\n"
