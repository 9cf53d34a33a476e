"""`opgen init`: a small library that works as it is."""

from __future__ import annotations

import json
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import yaml

from opgen.commands.output import create
from opgen.commands.pipeline import DIALECTS, read_specs
from opgen.diagnostics import OpgenError, SpecError, quoted
from opgen.spec.schema import json_schema
from opgen.targets.common.resources import TEMPLATES

DEFAULT_NAME = "myops"


def write_starter(folder: Path, library: str = DEFAULT_NAME) -> list[str]:
    source = TEMPLATES / "starter"
    names = ["README.md", "Makefile", "example.py", "specs/library.yaml", "specs/ema.yaml"]
    files = {name: (source / name).read_text("utf-8") for name in names}
    if library != DEFAULT_NAME:
        setting = yaml.safe_dump({"library": library})  # Quotes a name such as `on`.
        settings = files["specs/library.yaml"]
        files["specs/library.yaml"] = settings.replace(f"library: {DEFAULT_NAME}\n", setting)
        files["README.md"] = files["README.md"].replace(DEFAULT_NAME, library)
        _require_usable(library, files)
    # The `python3` on the PATH may lack opgen: think of pipx, or an environment that is not active.
    python = shlex.quote(sys.executable).replace("$", "$$").replace("#", "\\#")
    files["Makefile"] = files["Makefile"].replace("@PYTHON@", python)
    files["opgen.schema.json"] = json.dumps(json_schema(DIALECTS.values()), indent=2) + "\n"
    if present := [name for name in files if (folder / name).exists()]:
        raise OpgenError(f"{folder} already has {', '.join(present)}; name a new folder")
    create({folder / name: text for name, text in files.items()})
    return list(files)


def _require_usable(library: str, files: Mapping[str, str]) -> None:
    """Every language has a say in a library's name, so the specs get the whole check."""
    with tempfile.TemporaryDirectory() as folder:
        create({Path(folder, name): text for name, text in files.items()})
        try:
            read_specs(Path(folder, "specs"))
        except SpecError as error:
            problem = error.problems[0]
            cause = "; ".join(filter(None, [problem.message, problem.hint]))
            raise OpgenError(f"cannot name a library {quoted(library)}: {cause}") from None
