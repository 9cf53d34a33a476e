"""What the runtime takes from the generator. Each package gets this file with its own values."""

from enum import IntEnum

LIBRARY = "opgen"
LANES = 512
CHUNK = 4096
ROW_LANES = 64
ROW_CHUNK = 1024
COLUMN_CHUNK = 32


class Status(IntEnum):
    OK = 0
    BAD_VALUE = 1
    BAD_TYPE = 2
    WRONG_SIGNATURE = 3
    NOT_IMPLEMENTED = 4
    OUT_OF_MEMORY = 5
    FAILED = 6


# Each dtype's DLPack code and bits.
DTYPES = {
    "float16": (2, 16),
    "bfloat16": (4, 16),
    "float32": (2, 32),
    "float64": (2, 64),
    "int8": (0, 8),
    "int16": (0, 16),
    "int32": (0, 32),
    "int64": (0, 64),
    "uint8": (1, 8),
    "bool": (6, 8),
}

# Of the sources that the native library must have been built from.
DIGESTS: dict[str, str] = {}
