from pathlib import Path

import numpy as np

import opgen

ops = opgen.load(Path(__file__).parent / "specs")

averages, weights = [np.zeros(3, np.float32)], [np.full(3, 8, np.float32)]
ops.ema(averages, weights, decay=0.75)
print(averages[0])
