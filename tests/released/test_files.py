"""What a release wrote opens, and training goes on to the bits that the release reached."""

import pickle
import pkgutil

import pytest

import opgen

from .releases import RELEASES, checksums, every_release, read
from .training import RUNS, Training

every_run = pytest.mark.parametrize("run", RUNS)


def test_the_first_release_is_there():
    assert "51aeb9a" in [release.name for release in RELEASES]


@every_release
def test_no_recorded_file_was_edited_added_or_removed(release):
    assert checksums(release) == read(release / "SHA256SUMS").splitlines()


@every_release
@every_run
def test_a_checkpoint_continues(release, run):
    optimizer = Training().blank(run)
    optimizer.load(release / f"optim/{run}.safetensors")
    assert Training().finish(optimizer) == read(release / "optim/finished.json")[run]


@every_release
@every_run
def test_a_pickled_optimizer_continues_and_can_be_saved(release, run, tmp_path):
    unpickled = pickle.loads((release / f"optim/{run}.pickle").read_bytes())
    unpickled.save(tmp_path / "saved")
    reloaded = Training().blank(run)
    reloaded.load(tmp_path / "saved")
    for optimizer in (unpickled, reloaded):
        assert Training().finish(optimizer) == read(release / "optim/finished.json")[run]


@every_release
@pytest.mark.parametrize("kind", ["SpecError", "OpgenError"])
def test_a_pickled_error_keeps_its_class_and_message(release, kind):
    error = pickle.loads((release / f"errors/{kind}.pickle").read_bytes())
    assert (type(error), str(error)) == (getattr(opgen, kind), read(release / f"errors/{kind}.txt"))


@every_release
def test_pickled_functions_and_classes_are_found(release):
    named = pickle.loads((release / "names.pickle").read_bytes())
    assert "optimops.bind.adamw" in named
    assert named == {name: pkgutil.resolve_name(name) for name in named}
