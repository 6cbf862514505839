"""Encoding of the tables that a page embeds. `scripts/payload.js` decodes them.

The payload is the Base64 of a zlib stream. That holds one line of JSON, the header, followed by
the binary arrays whose offsets the header lists.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import ArrayLike

from drivescape.core.groups import sizes_to_offsets
from drivescape.core.runtime import pause_gc

_DEGREE_DECIMALS = 6
_DEFAULT_DECIMALS = 3
_MAX_EXACT_FLOAT32_INTEGER = 1 << 24
_MICROSECONDS_PER_SECOND = 1e6


def encode_payload(tables: Mapping[str, pa.Table], config: Mapping[str, Any]) -> str:
    """Return `tables` and `config` as Base64 text.

    Timestamps are decoded as Unix seconds, and a WKB column as each row's `shape`.
    """
    encoder = _ColumnEncoder()
    layouts = {
        table_name: {
            "length": len(table),
            "columns": {
                name: encoder.encode_column(name, table[name]) for name in table.column_names
            },
        }
        for table_name, table in tables.items()
    }
    header = json.dumps({"tables": layouts, "config": config}, default=str).encode()
    return b64encode(zlib.compress(header + b"\n" + encoder.buffer, 1)).decode()


def select_columns(table: pa.Table, names: str) -> pa.Table:
    """Return the columns of `table` in the space-separated `names`, ignoring missing ones."""
    return table.select([name for name in names.split() if name in table.column_names])


class _ColumnEncoder:
    """An encoder that appends columns to `buffer` and returns their entries in the header."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def encode_column(self, name: str, column: pa.ChunkedArray) -> dict[str, Any]:
        """Encode `column` according to its type. Other types are written to the header as JSON."""
        data_type = column.type
        if pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type):
            return self._encode_geometries(column)
        if pa.types.is_string(data_type) or pa.types.is_large_string(data_type):
            encoded = pc.dictionary_encode(column.combine_chunks())
            codes = encoded.indices.to_numpy(zero_copy_only=False)
            return {
                "dictionary": encoded.dictionary.to_pylist(),
                "numbers": self._encode_numbers(codes, 0),
            }
        if pa.types.is_timestamp(data_type):
            times_us = column.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
            times_s = times_us.to_numpy() / _MICROSECONDS_PER_SECOND
            return {"numbers": self._encode_numbers(times_s, _DEFAULT_DECIMALS)}
        if pa.types.is_floating(data_type):
            decimals = _DEGREE_DECIMALS if name.endswith(("lon", "lat")) else _DEFAULT_DECIMALS
            return {"numbers": self._encode_numbers(column.to_numpy(), decimals)}
        if pa.types.is_integer(data_type) or pa.types.is_boolean(data_type):
            return {"numbers": self._encode_numbers(column.cast(pa.int64()).to_numpy(), 0)}
        return {"values": column.to_pylist()}

    def _encode_geometries(self, wkb: pa.ChunkedArray) -> dict[str, Any]:
        with pause_gc():
            lonlat, rows = shapely.get_coordinates(shapely.from_wkb(wkb), return_index=True)
        vertex_offsets = sizes_to_offsets(np.bincount(rows, minlength=len(wkb)))
        return {
            "offsets": self._encode_numbers(vertex_offsets, 0),
            "lon": self._encode_numbers(lonlat[:, 0], _DEGREE_DECIMALS),
            "lat": self._encode_numbers(lonlat[:, 1], _DEGREE_DECIMALS),
        }

    def _encode_numbers(self, values: ArrayLike, decimals: int) -> dict[str, Any]:
        """Round `values` to `decimals` and delta-encode them, which compresses well.

        Values that are not finite are stored as NaN, and decoded as null.
        """
        scaled_values = np.rint(np.asarray(values, float) * 10**decimals)
        is_finite = np.isfinite(scaled_values)
        finite_values = scaled_values[is_finite]
        base = finite_values[0] if len(finite_values) else 0
        deltas = np.full(len(scaled_values), np.nan)
        deltas[is_finite] = np.diff(finite_values, prepend=base)
        item_size = 4 if abs(deltas[is_finite]).max(initial=0) < _MAX_EXACT_FLOAT32_INTEGER else 8
        byte_offset = len(self.buffer)
        self.buffer += deltas.astype(f"<f{item_size}").tobytes()
        return {
            "byteOffset": byte_offset,
            "itemSize": item_size,
            "count": len(deltas),
            "base": base,
            "decimals": decimals,
        }
