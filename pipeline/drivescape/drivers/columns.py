"""Arrow columns that several result tables have in common."""

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Ints, Numbers
from drivescape.core.groups import sizes_to_offsets
from drivescape.drivers.measure.road_context import decode_road_types
from drivescape.storage.contracts.drivers import ROAD_CATEGORY_NAMES, ROAD_SHAPE_NAMES

_ROWS_PER_CHUNK = 32_768  # the Parquet writer's memory use is proportional to the chunk size


def build_road_type_columns(road_type: Ints) -> dict[str, pa.Array]:
    """Return the columns `road_kind` and `road_shape` for the indices `road_type`."""
    category, shape = decode_road_types(road_type)
    return {
        "road_kind": pa.array(ROAD_CATEGORY_NAMES).take(category),
        "road_shape": pa.array(ROAD_SHAPE_NAMES).take(shape),
    }


def to_vector_column(matrix: Numbers) -> pa.ChunkedArray:
    """Return each row of `matrix`, flattened, as a list of float32."""
    matrix = matrix.astype(np.float32, copy=False)
    chunks = np.split(matrix, range(_ROWS_PER_CHUNK, len(matrix), _ROWS_PER_CHUNK))
    return pa.chunked_array(
        to_list_column(pa.array(chunk.ravel()), np.full(len(chunk), matrix[0].size))
        for chunk in chunks
    )


def to_list_column(values: pa.Array, sizes: Ints) -> pa.Array:
    """Return `values` split into consecutive lists of the lengths `sizes`."""
    return pa.ListArray.from_arrays(sizes_to_offsets(sizes).astype(np.int32), values)
