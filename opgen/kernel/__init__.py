"""The kernel language: text to a typed graph, that to a schedule, and its NumPy evaluation."""
