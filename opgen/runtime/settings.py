"""Settings of the whole library. None of them changes a result."""

from . import values
from .native import extension
from .operators import Operator
from .refusals import Refusal


def set_num_threads(count: int) -> None:
    """Set how many threads a large call uses on the CPU; 0 restores the default."""
    converter = values.Integer("int32", -(2**31), 2**31 - 1)
    extension().set_num_threads(_convert(converter, count, "set_num_threads: count"))


def get_num_threads() -> int:
    """How many threads a large call uses. By default that is torch's count, once it is imported."""
    return extension().get_num_threads(Operator.suggested_threads())


def set_instruction_set(name: str) -> None:
    """Use "baseline", "avx2" or "avx512" code in place of the best that the CPU runs."""
    text = _convert(values.String(), name, "set_instruction_set: name")
    extension().set_instruction_set(text)


def get_instruction_set() -> str:
    """The instruction set in use: "baseline", which is NEON on Arm, "avx2" or "avx512"."""
    return extension().get_instruction_set()


def _convert(converter: values.Converter, value: object, subject: str) -> object:
    try:
        return converter.convert(value)
    except Refusal as refusal:
        raise refusal.about(subject) from None
