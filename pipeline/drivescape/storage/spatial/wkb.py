"""WKB encoding of points and lines from coordinate arrays, without Shapely objects."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints, Numbers, make_batch_slices
from drivescape.core.groups import concatenate_ranges, sizes_to_offsets
from drivescape.storage.tables import WKB

_BATCH_LINES = 10_000
_LITTLE_ENDIAN = 1
_POINT = 1
_LINE_STRING = 2


def points_to_wkb(lonlat: Floats, is_known: Bools | None = None) -> pa.Array:
    """Return a Point for each row of `lonlat`, or null where `is_known` is false."""
    points = np.empty(len(lonlat), [("order", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])
    points["order"] = _LITTLE_ENDIAN
    points["type"] = _POINT
    points["xy"] = lonlat
    wkb = _to_binary_array(points.view(np.uint8), np.full(len(points), points.itemsize))
    return wkb if is_known is None or is_known.all() else pc.if_else(is_known, wkb, None)


def lines_to_wkb(lonlat: Floats, sizes: Ints, first_indices: Ints | None = None) -> pa.ChunkedArray:
    """Return LineStrings of `sizes` rows of `lonlat`, consecutive or from `first_indices`."""
    chunks = []
    offsets = sizes_to_offsets(sizes)
    for rows in make_batch_slices(len(sizes), _BATCH_LINES):
        headers = np.empty(len(sizes[rows]), [("order", "u1"), ("type", "<u4"), ("size", "<u4")])
        headers["order"], headers["type"], headers["size"] = (
            _LITTLE_ENDIAN,
            _LINE_STRING,
            sizes[rows],
        )
        if first_indices is None:
            vertices = lonlat[offsets[rows.start] : offsets[rows.stop]]
        else:
            vertices = lonlat.take(concatenate_ranges(first_indices[rows], sizes[rows]), axis=0)
        points = np.ascontiguousarray(vertices, "<f8").view(np.uint8).ravel()
        header_bytes = _to_binary_array(
            headers.view(np.uint8), np.full(len(headers), headers.itemsize)
        )
        chunks.append(
            pc.binary_join_element_wise(
                header_bytes, _to_binary_array(points, 16 * sizes[rows]), b""
            )
        )
    return pa.chunked_array(chunks, WKB)


def _to_binary_array(content: Numbers, sizes: Ints) -> pa.Array:
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    return pa.Array.from_buffers(WKB, len(sizes), [None, *map(pa.py_buffer, (offsets, content))])
