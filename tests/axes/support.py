from pathlib import Path

from tests import cases

SPECS = Path(__file__).with_name("specs")
OPERATORS = cases.operators(SPECS)
