"""MXNet's operators as a library of specs, and the `op.h` of its C++ package from those.

libmxnet -> registry -> importer -> writer -> YAML -> the usual loader -> targets/mxnet.py -> op.h
"""
