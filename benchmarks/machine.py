"""What a reader must know about the machine in order to judge the figures."""

import platform
from collections.abc import Mapping
from pathlib import Path

import optimops


def describe(threads: int, versions: Mapping[str, str]) -> str:
    processor = _cpuinfo("model name") or platform.processor() or platform.machine()
    software = {"Python": platform.python_version(), **versions}
    listed = ", ".join(f"{name} {version}" for name, version in software.items())
    setting = f"{optimops.get_instruction_set()}, {threads} thread{'s' * (threads != 1)}"
    return f"{processor}, {setting}, {platform.system()}; {listed}"


def _cpuinfo(field: str) -> str:
    path = Path("/proc/cpuinfo")
    for line in path.read_text().splitlines() if path.exists() else []:
        name, _, value = line.partition(":")
        if name.strip() == field:
            return value.strip()
    return ""
