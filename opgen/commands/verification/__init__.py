"""Tests a library's compiled kernels against their evaluation with NumPy."""
