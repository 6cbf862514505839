"""Parsing OPL, osmium's line format, into arrays with Arrow's vectorised string functions."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from drivescape.core.arrays import Bools, Floats, Ints, make_batch_slices
from drivescape.core.groups import concatenate_ranges, sizes_to_offsets

# Maps the ids and OPL tag fields of a batch of objects to the mask of those to read.
ObjectFilter = Callable[[Ints, pa.Array], Bools]

_BLOCK_BYTES = 1 << 22
_WAYS_PER_BATCH = 20_000
_ESCAPE_SEQUENCE = re.compile(r"%([0-9a-f]+)%")


class FullDumpRequiredError(Exception):
    """The file has duplicate or negative ids, so reading it requires versions and all nodes."""


class OplFile(NamedTuple):
    """An OPL file of one object type, with the ids that an editor marked as deleted."""

    path: Path
    has_versions: bool
    deleted_ids: Sequence[int]


class _TagRows(NamedTuple):
    """Tags in long format, with one row for each tag."""

    object_rows: Ints
    key_codes: Ints  # indices into `keys`
    keys: pa.Array  # the distinct keys
    values: pa.Array  # still escaped


class OsmTags:
    """The tags of an array of OSM objects, stored as one OPL tag field for each object."""

    def __init__(self, fields: pa.Array) -> None:
        self._fields = fields

    def __len__(self) -> int:
        return len(self._fields)

    @classmethod
    def from_chunks(cls, chunks: Sequence[OsmTags]) -> OsmTags:
        """Concatenate the objects of `chunks`."""
        return cls(pa.concat_arrays([chunk._fields for chunk in chunks]))

    @classmethod
    def from_columns(cls, columns: Mapping[str, pa.Array], object_count: int) -> OsmTags:
        """Build the tags from one column for each key, in which null means an absent tag."""
        pairs = [
            pc.binary_join_element_wise(f",{key}=", _escape_array(values.cast(pa.string())), "")
            for key, values in columns.items()
        ]
        fields = pc.binary_join_element_wise(
            pa.repeat("T", object_count), *pairs, "", null_handling="skip"
        )
        return cls(pa.table([fields], ["tags"])["tags"].combine_chunks().cast(pa.large_string()))

    def select_rows(self, rows: Ints) -> OsmTags:
        return OsmTags(self._fields.take(rows))

    @cached_property
    def _tag_rows(self) -> _TagRows:
        tag_lists = pc.split_pattern(_strip_prefix(self._fields), ",")
        tokens = pc.split_pattern(tag_lists.flatten(), "=")
        token_offsets = tokens.offsets.to_numpy()
        is_tag = np.diff(token_offsets) == 2
        key_indices = token_offsets[:-1][is_tag]
        keys = tokens.values.take(key_indices).dictionary_encode()
        return _TagRows(
            object_rows=pc.list_parent_indices(tag_lists).to_numpy()[is_tag],
            key_codes=keys.indices.to_numpy(),
            keys=_unescape_array(keys.dictionary),
            values=tokens.values.take(key_indices + 1),
        )

    def get_values(self, key: str) -> tuple[Ints, pa.Array]:
        """Return the rows of the objects that have `key`, and their values."""
        object_rows, key_codes, keys, values = self._tag_rows
        matches = np.flatnonzero(key_codes == keys.index(key).as_py())
        return object_rows[matches], _unescape_array(values.take(matches))

    def get_column(self, key: str) -> pa.Array:
        """Return each object's value for `key`, or null."""
        object_rows, values = self.get_values(key)
        indices = np.full(len(self), -1)
        indices[object_rows] = np.arange(len(object_rows))
        return values.take(pa.array(indices, mask=indices < 0))

    def has_value(self, key: str, values: Sequence[str]) -> Bools:
        """Return whether each object's value for `key` is one of `values`."""
        object_rows, actual_values = self.get_values(key)
        mask = np.zeros(len(self), bool)
        mask[object_rows] = pc.is_in(actual_values, pa.array(values, pa.string()))
        return mask

    def has_any_key(self, keys: Collection[str]) -> Bools:
        """Return whether each object has at least one of `keys`."""
        object_rows = self._tag_rows.object_rows[self._mark_tag_rows(keys)]
        return np.bincount(object_rows, minlength=len(self)) > 0

    def find_unique_sets(
        self, key_pattern: str, rows: Ints | None = None
    ) -> tuple[list[dict[str, str]], Ints]:
        """Return the distinct tag sets of the objects at `rows`, and each object's set index.

        A set contains only the tags whose keys match the regex `key_pattern`.
        """
        object_rows, key_codes, keys, values = self._tag_rows
        is_matching_key = np.asarray(pc.match_substring_regex(keys, key_pattern), bool)
        matches = np.flatnonzero(is_matching_key[key_codes])
        pairs = pc.binary_join_element_wise(
            keys.take(key_codes[matches]), values.take(matches).cast(pa.string()), "="
        )
        offsets = sizes_to_offsets(np.bincount(object_rows[matches], minlength=len(self)))
        texts = pc.binary_join(pa.ListArray.from_arrays(offsets, pairs), ",")
        encoded = (texts if rows is None else texts.take(rows)).dictionary_encode()
        tag_sets = [_parse_tag_set(text) for text in encoded.dictionary.to_pylist()]
        return tag_sets, encoded.indices.to_numpy()

    def map_tag_sets(
        self,
        function: Callable[[Mapping[str, str]], Any],
        key_pattern: str,
        result_type: pa.DataType,
        rows: Ints | None = None,
    ) -> pa.Array:
        """Return the result of `function` for the tags of each object at `rows`.

        `function` receives the tags that match `key_pattern`, and runs once per distinct set.
        """
        tag_sets, set_indices = self.find_unique_sets(key_pattern, rows)
        return pa.array([function(tags) for tags in tag_sets], result_type).take(set_indices)

    def to_map_array(self, keys: Sequence[str], groups: Ints, group_count: int) -> pa.Array:
        """Return a map of `keys` to values for each group of objects.

        If several objects in a group have a key, the first one's value is used.
        """
        object_rows, key_codes, all_keys, values = self._tag_rows
        matches = np.flatnonzero(self._mark_tag_rows(keys))
        sort_keys = (
            groups[object_rows[matches]].astype(np.int64) * len(all_keys) + key_codes[matches]
        )
        matches = matches[np.unique(sort_keys, return_index=True)[1]]
        offsets = sizes_to_offsets(np.bincount(groups[object_rows[matches]], minlength=group_count))
        return pa.MapArray.from_arrays(
            offsets.astype(np.int32),
            all_keys.take(key_codes[matches]),
            _unescape_array(values.take(matches)),
        )

    def _mark_tag_rows(self, keys: Collection[str]) -> Bools:
        """Return whether the key of each row of `_tag_rows` is one of `keys`."""
        is_requested = pc.is_in(self._tag_rows.keys, pa.array(list(keys), pa.string()))
        return np.asarray(is_requested, bool)[self._tag_rows.key_codes]


@dataclass(frozen=True)
class OsmNodes:
    """OSM nodes, sorted by id."""

    ids: Ints
    tags: OsmTags
    lonlat: Floats


@dataclass(frozen=True)
class OsmWays:
    """OSM ways, sorted by id."""

    ids: Ints
    tags: OsmTags
    node_offsets: Ints  # by way: offsets into `node_ids` and `lonlat`
    node_ids: Ints
    lonlat: Floats  # NaN for a node that is missing from the file

    def get_node_indices(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the indices into `node_ids` for the ways at `rows`, and each way's offset."""
        sizes = np.diff(self.node_offsets)[rows]
        return concatenate_ranges(self.node_offsets[rows], sizes), sizes_to_offsets(sizes)


@dataclass(frozen=True)
class OsmRelations:
    """OSM relations, sorted by id."""

    ids: Ints
    tags: OsmTags
    members: pa.Table  # columns: relation_row, type, id, role


def make_tag_filter(keys: Collection[str], tags: Collection[tuple[str, str]] = ()) -> ObjectFilter:
    """Return a filter for the objects that have any of `keys` or any (key, value) in `tags`."""
    alternatives = [f"{_to_opl_pattern(key)}=" for key in keys]
    alternatives += [f"{_to_opl_pattern(key)}={_to_opl_pattern(value)}(,|$)" for key, value in tags]
    pattern = f"(^T|,)({'|'.join(alternatives)})"
    return lambda _, fields: np.asarray(pc.match_substring_regex(fields, pattern))


def read_nodes(file: OplFile, object_filter: ObjectFilter) -> OsmNodes:
    """Read the nodes in `file` that pass `object_filter`."""
    ids, tags, coordinates = _read_objects(file, object_filter, ["lon", "lat"])
    return OsmNodes(ids, tags, _parse_lonlat([_strip_prefix(field) for field in coordinates]))


def read_ways(
    file: OplFile,
    object_filter: ObjectFilter,
    locate_nodes: Callable[[Ints], Floats],
    *,
    has_locations: bool,
) -> OsmWays:
    """Read the ways in `file` that pass `object_filter`.

    `locate_nodes` maps node ids to lon/lat. If `has_locations` is true, the ways may contain their
    nodes' positions, and it supplies only the missing ones.
    """
    ids, tags, (node_lists,) = _read_objects(file, object_filter, ["nodes"])
    # A node list is "Nn1,n2", or "Nn1x9.1y48.5,n2xy" with locations.
    offsets = sizes_to_offsets(pc.count_substring(node_lists, "n").to_numpy())
    node_ids = np.empty(offsets[-1], np.int64)
    lonlat = np.empty((offsets[-1], 2))
    for rows in make_batch_slices(len(node_lists), _WAYS_PER_BATCH):
        batch = node_lists[rows]
        node_range = slice(offsets[rows.start], offsets[rows.stop])
        references = _strip_prefix(batch.filter(pc.not_equal(batch, "N")), 2)
        references = pc.split_pattern(references, ",n").flatten()
        if has_locations:
            tokens = pc.split_pattern(pc.replace_substring(references, "y", "x"), "x")
            node_ids[node_range] = pc.list_element(tokens, 0).cast(pa.int64())
            lonlat[node_range] = _parse_lonlat([pc.list_element(tokens, index) for index in (1, 2)])
            missing = node_range.start + np.flatnonzero(np.isnan(lonlat[node_range, 0]))
            lonlat[missing] = locate_nodes(node_ids[missing])
        else:
            node_ids[node_range] = references.cast(pa.int64())
            lonlat[node_range] = locate_nodes(node_ids[node_range])
    return OsmWays(ids=ids, tags=tags, node_offsets=offsets, node_ids=node_ids, lonlat=lonlat)


def read_relations(file: OplFile, object_filter: ObjectFilter) -> OsmRelations:
    """Read the relations in `file` that pass `object_filter`."""
    ids, tags, (member_fields,) = _read_objects(file, object_filter, ["members"])
    member_lists = pc.split_pattern(_strip_prefix(member_fields), ",")
    members = pc.extract_regex(member_lists.flatten(), r"(?P<type>[nwr])(?P<id>-?\d+)@(?P<role>.*)")
    columns = {
        "relation_row": pc.list_parent_indices(member_lists),
        "type": pc.struct_field(members, "type"),
        "id": pc.struct_field(members, "id").cast(pa.int64()),
        "role": pc.struct_field(members, "role"),
    }
    return OsmRelations(ids, tags, pa.table(columns).drop_null())


def _read_objects(
    file: OplFile, object_filter: ObjectFilter, field_names: list[str]
) -> tuple[Ints, OsmTags, list[pa.Array]]:
    """Return the ids, tags and other fields of the objects that pass `object_filter`.

    `field_names` names the fields that follow the tags on a line. Only the latest version of an
    object is considered, and deleted objects are omitted.
    """
    data_names = ["tags", *field_names]
    header_names = ["id", "version", "visible"] if file.has_versions else ["id"]
    schema = pa.schema(dict.fromkeys(header_names + data_names, pa.large_string()))
    id_chunks: list[Ints] = [np.empty(0, np.int64)]
    mask_chunks = [np.empty(0, bool)]
    batches = []
    for block in _iterate_blocks(file.path, schema):
        block_ids = _parse_integers(block["id"])
        mask = object_filter(block_ids, block["tags"]) & ~np.isin(block_ids, file.deleted_ids)
        if file.has_versions:
            mask &= np.asarray(pc.equal(block["visible"], "dV"))
        id_chunks.append(block_ids)
        mask_chunks.append(mask)
        batches.append(block.select(data_names).filter(mask))
    table = pa.Table.from_batches(batches, pa.schema(map(schema.field, data_names)))
    ids = np.concatenate(id_chunks)
    is_selected = np.concatenate(mask_chunks)
    if (ids[1:] > ids[:-1]).all():
        ids = ids[is_selected]
    else:
        lines = _find_latest_lines(file, schema, ids)
        lines = lines[is_selected[lines]]
        ids = ids[lines]
        table = table.take(np.cumsum(is_selected)[lines] - 1)
    tags, *fields = (column.combine_chunks() for column in table.columns)
    return ids, OsmTags(tags), fields


def _find_latest_lines(file: OplFile, schema: pa.Schema, ids: Ints) -> Ints:
    """Return the line index of each object's latest version, in id order.

    Merged extracts contain duplicate objects. Among equal versions the last line is selected, but a
    line with tags takes precedence over the untagged copy that Overpass's `out skel` adds.
    """
    order = np.argsort(ids)
    if np.diff(ids[order]).all():
        return order
    if not file.has_versions:
        raise FullDumpRequiredError
    priorities = [
        2 * _parse_integers(block["version"]) + np.asarray(pc.not_equal(block["tags"], "T"))
        for block in _iterate_blocks(file.path, schema)
    ]
    order = np.lexsort((np.concatenate(priorities), ids))
    return order[np.r_[np.diff(ids[order]) != 0, True]]


def _iterate_blocks(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    if path.stat().st_size:
        block_bytes = max(_BLOCK_BYTES, _estimate_max_line_bytes(path))
        with csv.open_csv(
            path,
            csv.ReadOptions(column_names=schema.names, block_size=block_bytes, use_threads=False),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=schema, check_utf8=False),
        ) as reader:
            yield from reader


def _estimate_max_line_bytes(path: Path) -> int:
    """Return an upper bound on the line length, since a block must contain a complete line.

    The file is sampled every half block, so any line longer than that contains a sample position.
    """
    max_remainder_bytes = 0
    with path.open("rb") as stream:
        while stream.seek(_BLOCK_BYTES // 2, os.SEEK_CUR) and (remainder := stream.readline()):
            max_remainder_bytes = max(max_remainder_bytes, len(remainder))
    return _BLOCK_BYTES // 2 + max_remainder_bytes


def _strip_prefix(fields: pa.Array, length: int = 1) -> pa.Array:
    """Remove the first `length` bytes of `fields`. Each OPL field starts with a type letter."""
    return pc.binary_replace_slice(fields, 0, length, "")


def _parse_integers(fields: pa.Array) -> Ints:
    return _strip_prefix(fields).cast(pa.int64()).to_numpy()


def _parse_lonlat(columns: Sequence[pa.Array]) -> Floats:
    """Parse a longitude and a latitude column to one array. An empty string becomes NaN."""
    return np.column_stack(
        [pc.if_else(pc.equal(column, ""), "nan", column).cast(pa.float64()) for column in columns]
    )


def _to_opl_pattern(text: str) -> str:
    """Return a regex that matches `text` in OPL, which may escape a character as `%hex%`."""
    return "".join(
        character
        if re.match(r"[\w:]", character, re.ASCII)
        else rf"(\x{{{ord(character):x}}}|%0*{ord(character):x}%)"
        for character in text
    )


def _escape_array(texts: pa.Array) -> pa.Array:
    for character in "%,=":
        texts = pc.replace_substring(texts, character, f"%{ord(character):x}%")
    return texts


def _unescape_array(texts: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring(texts, "%")).as_py():
        return texts.cast(pa.string())
    encoded = texts.dictionary_encode()
    unescaped = [_unescape_text(text) for text in encoded.dictionary.to_pylist()]
    return pa.array(unescaped, pa.string()).take(encoded.indices)


def _unescape_text(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1], 16)), text)


def _parse_tag_set(text: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in text.split(","))
    return {key: _unescape_text(value) for key, _, value in pairs if value}
