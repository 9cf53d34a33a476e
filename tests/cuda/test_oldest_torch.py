"""torch 2.5 works and an older one is refused. `make test-oldest-torch` runs the real 2.5."""

import subprocess
import sys

import pytest

# A process of its own, since the native module remembers the torch that it has met.
SCRIPT = """
import sys, torch, optimops
torch.__version__ = torch.torch_version.TorchVersion(sys.argv[1])
weight = torch.ones(2)
for attempt in (
    lambda: optimops.multi_sgd_update([weight], [torch.ones(2)], lrs=0.25, wds=0),
    lambda: optimops.torch.AdamW,
):
    try:
        attempt()
    except ImportError as error:
        print(error)
print(weight.tolist())
"""


def printed_with(version):
    command = [sys.executable, "-c", SCRIPT, version]
    return subprocess.check_output(command, text=True).splitlines()


def test_an_older_torch_is_refused_before_anything_is_written():
    message = "optimops needs torch 2.5 or newer, but this is torch 2.4.1+cu121"
    assert printed_with("2.4.1+cu121") == [message, message, "[1.0, 1.0]"]


@pytest.mark.parametrize("version", ["2.5.0", "2.10.0+cpu"])
def test_a_newer_torch_is_accepted(version):
    assert printed_with(version) == ["[0.75, 0.75]"]
