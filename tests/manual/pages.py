"""The manual's pages, sorted by the suite that can run them."""

import os
import re
import shutil
import sys
from pathlib import Path

from tests.library.support import run
from tests.manual import reader
from tests.manual.reader import ROOT


def imports(blocks, packages):
    statement = re.compile(rf"\b(import|from) ([\w. ]+, )*({packages})\b")
    return any(statement.search(block.text) for block in blocks)


def needs_heavy_tools(page):
    return imports([it for it in reader.blocks(page) if not it.excerpt_of], "torch|jax")


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_CODE = {page.name: page for page in PAGES if any(reader.blocks(page))}
HEAVY = [name for name, page in WITH_CODE.items() if needs_heavy_tools(page)]
LIGHT = [name for name in WITH_CODE if name not in HEAVY]


def follow(name, folder):
    """Follows a page in a process of its own, in a folder that has only a copy of examples/."""
    page = WITH_CODE[name]
    shutil.copytree(ROOT / "examples", folder / "examples")
    on_cuda = imports([it for it in reader.blocks(page) if not it.saved_as], "numba")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "NUMBA_ENABLE_CUDASIM": str(int(on_cuda)),
    }
    for inherited in ("MAKEFLAGS", "MAKELEVEL"):  # They change what a page's own `make` prints.
        environment.pop(inherited, None)
    run(sys.executable, reader.__file__, page, cwd=folder, env=environment)
