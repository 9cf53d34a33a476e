"""Finds the folders that ship with opgen."""

from pathlib import Path


def _shipped(name: str) -> Path:
    """A wheel has the folder inside the package; a checkout has it beside the package."""
    package = Path(__file__).parents[2]
    return package / name if (package / name).is_dir() else package.parent / name


TEMPLATES = _shipped("templates")
RUNTIME = Path(__file__).parents[2] / "runtime"
BUNDLED_SPECS = _shipped("specs")
