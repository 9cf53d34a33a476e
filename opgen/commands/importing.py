"""What `opgen import` changes in a folder of specs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from opgen.commands.output import Changes
from opgen.diagnostics import OpgenError
from opgen.mxnet.writer import banner
from opgen.spec.loader import spec_files


def compare(folder: Path, texts: Mapping[str, str]) -> Changes:
    """What brings the folder up to date, whether it is new or has an earlier import."""
    present = {p.name: p.read_bytes() for p in (spec_files(folder) if folder.exists() else ())}
    ours = {name for name, data in present.items() if _is_imported(name, data)}
    wanted = {name.lower() for name in texts}
    for name in sorted(present.keys() - ours):
        if name.lower() in wanted:
            raise OpgenError(
                f"{folder / name} was not made by an import, and would be overwritten; "
                "move it, or import into another folder"
            )
        if not ours:
            raise OpgenError(f"{folder} has another library's {name}; import into another folder")
    encoded = {name: text.encode() for name, text in texts.items()}
    writes = {name: data for name, data in encoded.items() if present.get(name) != data}
    return Changes(folder, writes, tuple(sorted(ours - texts.keys())))


def _is_imported(name: str, data: bytes) -> bool:
    return data.decode("utf-8-sig", "replace").splitlines()[:1] == [banner(name)]
