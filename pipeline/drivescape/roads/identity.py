"""A map's content hashes and source, and the check that a result was computed on a map."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.errors import DrivescapeError
from drivescape.storage.provenance import MapRecord, MapSource, Provenance, to_json_value
from drivescape.storage.tables import Contract
lazy from drivescape.roads.osm.files import compute_sha256
lazy from drivescape.roads.osm.read import read_timestamp
lazy from drivescape.roads.profiles import Profile

_LOG = logging.getLogger("drivescape")


def hash_tables(tables: Mapping[str, pa.Table], contracts: Sequence[Contract]) -> str:
    """Hash the values in the columns of `contracts`, independently of their memory layout.

    Columns that are all null are skipped, so a stored map keeps its hash when a release adds one.
    """
    hasher = hashlib.sha256()
    for contract in contracts:
        for name in sorted(contract.schema.names):
            column = tables[contract.name][name]
            if column.null_count < len(column):
                hasher.update(f"{contract.name}.{name}".encode())
                _hash_array(hasher, column.combine_chunks())
    return hasher.hexdigest()[:16]


def _hash_array(hasher: hashlib._Hash, array: pa.Array) -> None:
    """Update `hasher` with the validity bitmap and the non-null values of `array`."""
    hasher.update(np.packbits(np.asarray(array.is_valid(), bool)).data)
    values = array.drop_null()
    data_type = array.type
    if pa.types.is_map(data_type):
        values = values.cast(pa.list_(pa.struct([data_type.key_field, data_type.item_field])))
    if pa.types.is_struct(data_type):
        for field in values.flatten():
            _hash_array(hasher, field)
    elif pa.types.is_nested(data_type):
        _hash_array(hasher, pc.list_value_length(values).cast(pa.int64()))
        _hash_array(hasher, values.flatten())
    elif pa.types.is_primitive(data_type):
        hasher.update(values.to_numpy(zero_copy_only=False).data)
    elif len(values):
        values = values.cast(pa.large_binary())
        _, offset_buffer, data = values.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64)[values.offset :][: len(values) + 1]
        hasher.update(np.diff(offsets).data)
        hasher.update(data[offsets[0] : offsets[-1]])


def describe_source(extract: Path, profile: Profile, speed_limits: Path | None) -> MapSource:
    """Return the provenance of a map built from `extract`, `profile` and `speed_limits`."""
    settings = {
        "profile": profile.model_dump(mode="json"),
        "speed_limits_sha256": speed_limits and compute_sha256(speed_limits),
    }
    return MapSource(
        file=to_json_value(extract),
        sha256=compute_sha256(extract),
        osm_timestamp=read_timestamp(extract),
        settings=settings,
    )


def check_map(provenance: Provenance | None, actual: MapRecord, result_name: str) -> None:
    """Raise DrivescapeError unless the result with `provenance` was computed on the map `actual`.

    Only log a warning if the ids differ but both maps have the same extract and settings.
    """
    for expected in provenance.maps if provenance else ():
        if expected.id == actual.id:
            continue
        if not _is_same_source(expected.source, actual.source):
            raise DrivescapeError(
                f"{result_name} was not made with this map: expected {expected}, got {actual}. "
                "Use the expected map, or recompute the result with this one."
            )
        _LOG.warning(
            "%s was made with %s. This map has the same extract and settings but a different id, "
            "for example after a Drivescape upgrade. Recompute the result to make them consistent.",
            result_name,
            expected,
        )


def _is_same_source(first: MapSource | None, second: MapSource | None) -> bool:
    if first is None or second is None or first.is_edited or second.is_edited:
        return False
    return (first.sha256, first.settings) == (second.sha256, second.settings)
