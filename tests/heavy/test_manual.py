"""The manual's pages that import torch or JAX. tests/manual follows the others."""

import pytest

from tests.manual import pages

pytestmark = pytest.mark.usefixtures("quick_builds")


@pytest.mark.parametrize("name", pages.HEAVY)
def test_the_code_does_what_the_page_says(name, tmp_path):
    pages.follow(name, tmp_path)
