"""Real signals, raised at every line of a step or a load in turn."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import count

import pytest

from optimops import optim
from tests.library.support import ones, run_python

from .support import snapshot

NUMBERS = [signal.SIGINT, signal.SIGTERM]
ORDERING = ("plain.py", "stepping.py", "signals.py", "turns.py")


@pytest.fixture(autouse=True)
def raising_handlers():
    before = [signal.signal(number, signal.default_int_handler) for number in NUMBERS]
    yield
    for number, handler in zip(NUMBERS, before, strict=True):
        signal.signal(number, handler)


def two_calls():
    return optim.SGD([{"params": ones(2), "momentum": m} for m in (0.5, 0.25)], lr=0.25)


def step(optimizer):
    optimizer.step(ones(2, 2))
    return optimizer


def signal_at(line, number, action, optimizer):
    """Whether the action ran that many lines of the files that order its work."""
    lines = count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.endswith(ORDERING):
            return None
        if event == "line" and next(lines) == line:
            signal.raise_signal(number)
        return trace

    before, was_interrupted = sys.gettrace(), False
    sys.settrace(trace)
    try:
        action(optimizer)
    except KeyboardInterrupt:
        was_interrupted = True
    finally:
        sys.settrace(before)
    assert was_interrupted == (next(lines) > line), "the signal was lost"
    return was_interrupted


def assert_all_or_nothing(action, number):
    whole = two_calls()
    action(whole)
    allowed, seen = [snapshot(two_calls()), snapshot(whole)], set()
    for line in count():
        if not signal_at(line, number, action, optimizer := two_calls()):
            break
        seen.add(allowed.index(snapshot(optimizer)))
        for other in NUMBERS:
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(other)
            signal.signal(other, signal.default_int_handler)
    assert seen == {0, 1}
    assert [signal.getsignal(other) for other in NUMBERS] == [signal.default_int_handler] * 2


@pytest.mark.parametrize("number", NUMBERS)
def test_an_interrupted_step_is_taken_whole_or_not_at_all(number):
    assert_all_or_nothing(step, number)


def test_an_interrupted_load_is_taken_whole_or_not_at_all(tmp_path):
    saved = step(two_calls())
    saved.param_groups[0]["lr"] = 0.5
    saved.save(tmp_path / "saved")
    assert_all_or_nothing(lambda optimizer: optimizer.load(tmp_path / "saved"), signal.SIGINT)


@pytest.mark.parametrize("signals", [[signal.SIGTERM], NUMBERS])
def test_a_handler_runs_once_and_sees_the_finished_step(signals, monkeypatch):
    from optimops._runtime.calls import Call

    optimizer, seen, run = two_calls(), [], Call.run
    expected = snapshot(step(two_calls()))
    signal.signal(signal.SIGTERM, lambda *_: seen.append(snapshot(optimizer)))

    def signalled(*arguments):
        run(*arguments)
        for number in reversed(signals):
            signal.raise_signal(number)

    monkeypatch.setattr(Call, "run", signalled)
    with pytest.raises(KeyboardInterrupt) if signal.SIGINT in signals else nullcontext():
        step(optimizer)
    assert seen == [expected]


def test_native_handlers_their_flags_and_the_wakeup_fd_are_left_as_they_were():
    source = """
        import ctypes, faulthandler, os, signal, sys, numpy as np, optimops
        from optimops._runtime.calls import Call

        def disposition(number):
            ctypes.CDLL(None).sigaction(number, None, action := (ctypes.c_uint64 * 19)())
            return action[0], action[1], action[17] & 0xFFFFFFFF  # Linux's handler, mask and flags.

        def signalled(*arguments, run=Call.run):
            signal.raise_signal(signal.SIGTERM)
            run(*arguments)

        signal.signal(signal.SIGTERM, lambda *_: print("handled", optimizer.state, flush=True))
        faulthandler.register(signal.SIGTERM, sys.stdout, all_threads=False, chain=True)
        signal.siginterrupt(signal.SIGINT, False)
        reader, writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(writer)
        before = disposition(signal.SIGINT), disposition(signal.SIGTERM)

        Call.run = signalled
        optimizer = optimops.optim.SGD([np.ones(1)])
        optimizer.step([np.ones(1)])
        assert (disposition(signal.SIGINT), disposition(signal.SIGTERM)) == before
        signal.raise_signal(signal.SIGTERM)
        assert list(os.read(reader, 9)) == [signal.SIGTERM] * 2
    """
    lines = [line for line in run_python(source).splitlines() if not line.startswith(" ")]
    assert lines == ["Stack (most recent call first):", "handled [{'step': 1}]"] * 2


def test_a_handler_may_save_a_checkpoint_at_any_line_of_a_step(tmp_path):
    def save_and_stop(*_):
        optimizer.save(tmp_path / "saved")
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, save_and_stop)
    counts = set()
    for line in count(step=7):
        if not signal_at(line, signal.SIGTERM, step, optimizer := two_calls()):
            break
        optimizer.load(tmp_path / "saved")
        counts.add(tuple(state.get("step") for state in optimizer.state))
    assert counts == {(None, None), (1, 1)}


def test_a_step_works_outside_the_main_thread():
    with ThreadPoolExecutor() as pool:
        optimizer = pool.submit(step, two_calls()).result()
    assert [group["params"][0].tolist() for group in optimizer.param_groups] == [[0.75] * 2] * 2
