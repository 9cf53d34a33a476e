"""Runs of `opgen generate` that meet in one folder."""

import subprocess
import sys
from pathlib import Path

import pytest

from .support import SCALE, cli, files_in, start_python, write

# Stops before it renames the given file into place, until its stdin closes.
PAUSED = """
import sys
from opgen.cli import main

def pause(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(sys.argv[1]):
        print("paused", flush=True)
        sys.stdin.read()

sys.addaudithook(pause)
main(sys.argv[2:])
"""
# Says when it asks for a lock.
WATCHED = """
import sys
from opgen.cli import main

sys.addaudithook(lambda event, _: event == "fcntl.flock" and print("locking", flush=True))
main(sys.argv[1:])
"""


def meet(at, first, second):
    """The statuses and errors of two runs, of which the second starts in the midst of the first."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    one = subprocess.Popen([sys.executable, "-c", PAUSED, at, *first.split()], text=True, **pipes)
    assert one.stdout.readline() == "paused\n"
    other = start_python("-c", WATCHED, *second.split())
    other.stdout.readline()  # It waits for the lock, or has ended.
    return [(run.communicate()[1], run.returncode) for run in (one, other)]


@pytest.mark.parametrize("second", ["specs", "other --target c"])
def test_the_folder_is_that_of_the_second_run(second):
    write("specs", scale=SCALE)
    write("other", shift=SCALE.replace("scale", "shift"))
    assert meet("api.c", "generate", f"generate {second}") == [("", 0)] * 2
    cli("generate", *second.split(), "-o", "alone")
    assert files_in("generated") == files_in("alone")


def test_check_waits_for_a_run():
    write("specs", scale=SCALE)
    assert meet("api.c", "generate", "generate --check") == [("", 0)] * 2
    assert [path.name for path in Path("generated").glob(".*")] == [".opgen-manifest"]


def test_two_runs_may_write_one_depfile():
    write("specs", scale=SCALE)
    run = "generate --depfile rules/ops.d"
    assert meet("ops.d", run, run) == [("", 0)] * 2
    assert list(files_in("rules")) == ["ops.d"]
    assert "specs/scale.yaml" in Path("rules/ops.d").read_text()
