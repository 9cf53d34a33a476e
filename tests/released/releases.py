"""The recorded releases: a folder each, named after its commit."""

import hashlib
import json
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
RELEASES = sorted(path.parent for path in HERE.glob("*/SHA256SUMS"))
LIBRARIES = {"optimops": "specs", "kernels": "tests/kernels"}
"""Where each library's specs are, in the repository and in a release's folder."""

every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.name, scope="module")


def read(path):
    text = path.read_text(encoding="utf-8")
    return json.loads(text) if path.suffix == ".json" else text


def checksums(release):
    """The lines of SHA256SUMS for the files that are there, as `sha256sum --check` reads them."""
    names = sorted(it.relative_to(release).as_posix() for it in release.rglob("*") if it.is_file())
    return [
        f"{hashlib.sha256((release / name).read_bytes()).hexdigest()}  {name}"
        for name in names
        if name != "SHA256SUMS"
    ]


def fingerprints(header):
    """The fingerprint in each ARGS_INIT of a C header."""
    return dict(re.findall(r"#define (\w+_ARGS_INIT)\b[^#]*?(0x[0-9a-f]{16})", read(header)))
