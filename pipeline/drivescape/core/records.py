"""Typed structured arrays for kernels.

A record type is a `Protocol` whose annotations are its fields. `make_dtype` derives the NumPy dtype
from it, so mypy checks the field names that a kernel uses:

    class HeapEntry(Protocol):
        key: float
        item: Int64

    HEAP_ENTRY = make_dtype(HeapEntry)
    type HeapArray = RecordArray[HeapEntry]
"""

from collections.abc import Iterator
from typing import Annotated, Any, Protocol, Self, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray

# Field types. `float` is float64. A subarray is `Annotated[Floats, (np.float64, length)]`.
Float32 = Annotated[float, np.float32]
Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int32 = Annotated[int, np.int32]
Int64 = Annotated[int, np.int64]
UInt8 = Annotated[int, np.uint8]


class RecordArray[Element](Protocol):
    """A one-dimensional structured array. In a kernel, an element's fields are attributes."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    # In the order of `np.ndarray`'s overloads, so that any array satisfies the protocol.
    @overload
    def __getitem__(self, key: NDArray[np.integer[Any] | np.bool_], /) -> RecordArray[Element]: ...
    @overload
    def __getitem__(self, key: int, /) -> Element: ...
    @overload
    def __getitem__(self, key: slice, /) -> RecordArray[Element]: ...
    @overload
    def __getitem__(self, key: str, /) -> NDArray[Any]: ...

    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Element]: ...
    def __array__(self) -> NDArray[Any]: ...
    def copy(self) -> Self: ...


def make_dtype(record_type: type, *, align: bool = True) -> np.dtype[Any]:
    """Return the structured dtype that has the annotated fields of `record_type`, in order."""
    hints = get_type_hints(record_type, include_extras=True)
    fields = [(name, getattr(hint, "__metadata__", [hint])[0]) for name, hint in hints.items()]
    return np.dtype(fields, align=align)
