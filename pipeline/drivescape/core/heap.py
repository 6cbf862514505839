"""A binary min-heap for kernels, stored in an array of HEAP_ENTRY."""

from typing import Protocol

from drivescape.core.jit import inline_kernel
from drivescape.core.records import Int64, RecordArray, make_dtype


class HeapEntry(Protocol):
    """An item and its priority. The smallest key is popped first."""

    key: float
    item: Int64


HEAP_ENTRY = make_dtype(HeapEntry, align=False)
type HeapArray = RecordArray[HeapEntry]


@inline_kernel
def push_heap(heap: HeapArray, size: int, key: float, item: int) -> None:
    """Insert `item` with `key` into a `heap` that has `size` entries."""
    index = size
    while index > 0 and heap[(index - 1) >> 1].key > key:
        heap[index] = heap[(index - 1) >> 1]
        index = (index - 1) >> 1
    heap[index].key = key
    heap[index].item = item


@inline_kernel
def pop_heap(heap: HeapArray, size: int) -> int:
    """Remove the entry with the smallest key from `size` entries, and return its item."""
    min_item = heap[0].item
    last = size - 1
    index = 0
    child = 1
    key = heap[last].key
    while child < last:
        child += heap[child + 1].key < heap[child].key
        if heap[child].key >= key:
            break
        heap[index] = heap[child]
        index = child
        child = 2 * child + 1
    heap[index] = heap[last]
    return min_item
