"""torch 2.5 works and an older one is refused. `make test-oldest-torch` runs the real 2.5."""

import importlib
import sys

import pytest
import torch
from torch.torch_version import TorchVersion

import optimops


@pytest.fixture
def pretend(monkeypatch):
    """Makes torch look like another version, to an optimops that has not met it yet."""
    importlib.import_module("optimops.torch")
    for name in ("torch", "_runtime.for_torch", "_runtime.optimizers.for_torch"):
        parent, _, child = f"optimops.{name}".rpartition(".")
        monkeypatch.delitem(sys.modules, f"optimops.{name}")
        monkeypatch.delitem(vars(sys.modules[parent]), child)
    return lambda version: monkeypatch.setattr(torch, "__version__", TorchVersion(version))


def test_an_older_torch_is_refused_before_anything_is_written(pretend):
    pretend("2.4.1+cu121")
    weight = torch.ones(3)
    message = r"^optimops needs torch 2\.5 or newer, but this is torch 2\.4\.1\+cu121$"
    with pytest.raises(ImportError, match=message):
        optimops.multi_sgd_update([weight], [torch.ones(3)], lrs=1, wds=0)
    with pytest.raises(ImportError, match=message):
        optimops.torch.AdamW([weight])
    assert weight.tolist() == [1, 1, 1]


@pytest.mark.parametrize("version", ["2.5.0", "2.10.0+cpu"])
def test_a_newer_torch_is_accepted(pretend, version):
    pretend(version)
    weight = torch.ones(3)
    optimops.multi_sgd_update([weight], [torch.ones(3)], lrs=0.25, wds=0)
    assert weight.tolist() == [0.75] * 3
