"""The modules of opgen.runtime that need torch or numba-cuda, where they lie."""

from tests.library.test_python_runtime import MODULES, packages_imported_by


def test_every_module_imports_without_a_library():
    packages = packages_imported_by(MODULES)
    assert {"torch", "numba"} <= packages and "optimops" not in packages
