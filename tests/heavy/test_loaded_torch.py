"""The torch classes of a library from `opgen.load`, which are imported on first use."""

from tests.generator.support import python, write
from tests.generator.test_load_cache import DESCEND, RESUMED

SCRIPT = """
import multiprocessing, shutil, torch

def resume(optimizer):
    (weight,) = optimizer.param_groups[0]["params"]
    weight.grad = torch.ones(1)
    optimizer.step()
    print(weight.item(), flush=True)

if __name__ == "__main__":
    import opgen

    ops = opgen.load("specs")
    shutil.move("cache", "gone")
    optimizer = ops.torch.Descent([torch.full((1,), 10.0)], lr=2)
    resume(optimizer)
    shutil.move("gone", "cache")
    child = multiprocessing.get_context("spawn").Process(target=resume, args=[optimizer])
    child.start()
    child.join()
"""


def test_an_optimizer_starts_without_the_cache_and_goes_on_in_a_spawned_process(
    quick_builds, tmp_path
):
    write(tmp_path / "specs", step=DESCEND)
    (tmp_path / "train.py").write_text(SCRIPT)
    result = python("train.py", cwd=tmp_path, OPGEN_CACHE_DIR="cache")
    assert result == (0, f"8.0\n{RESUMED}\n", "")
