"""Prints named sets of requirements from pyproject.toml, for `pip install --requirement`.

The Makefile needs them apart from the project, which cannot be built before it is generated.
"""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))
# ml_dtypes 0.7.0 takes two seconds to import, and the tests start hundreds of processes.
# tests/heavy/test_packaging.py runs with the newest release.
limits = ["ml_dtypes!=0.7.0"]
sets = {
    "base": settings["build-system"]["requires"] + settings["project"]["dependencies"] + limits,
    **settings["project"]["optional-dependencies"],
    **settings["dependency-groups"],
}
print(*(requirement for name in sys.argv[1:] for requirement in sets[name]), sep="\n")
