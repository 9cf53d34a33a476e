"""What counts as a tensor, for type checkers."""

from typing import Any, Protocol, TypeAlias


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> object: ...


class SupportsCudaArrayInterface(Protocol):
    @property
    def __cuda_array_interface__(self) -> object: ...


Tensor: TypeAlias = SupportsDLPack | SupportsCudaArrayInterface
"""A NumPy array, a torch tensor, or whatever offers DLPack or `__cuda_array_interface__`."""

NewTensor: TypeAlias = Any
"""The tensor that was passed, or else a new one from the inputs' own library.

Which library is known only at run time, and a caller must be free to use it as one of theirs.
"""
