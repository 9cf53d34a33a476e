"""Follows docs/tutorial.md as a reader would.

A code block is either a file, under a link to it in examples/tutorial, or a `console` block:
commands after "$ ", each with what it prints.
"""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.generator.support import ROOT, files_in
from tests.library.support import run

pytestmark = pytest.mark.usefixtures("quick_builds")

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(
    r"(?ms)(?:\(\.\./examples/tutorial/([^)\n]+)\):?\n\n)?^```(\w*)\n(.*?)^```$", PAGE
)


def test_the_page_shows_every_file_as_it_is():
    real = files_in(ROOT / "examples/tutorial")
    real = {name: data.decode() for name, data in real.items() if "__pycache__" not in name}
    assert {name: text for name, language, text in BLOCKS if language != "console"} == real


def test_each_command_prints_what_the_page_says(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "NUMBA_ENABLE_CUDASIM": "0"}
    commands = 0
    for name, language, text in BLOCKS:
        if language != "console":
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
            continue
        for step in re.split(r"(?m)^\$ ", text)[1:]:
            command, _, expected = step.partition("\n")
            assert run("sh", "-c", command, cwd=tmp_path, env=environment) == expected, command
            commands += 1
    assert commands == PAGE.count("\n$ ") > 0
