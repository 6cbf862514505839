"""Reading user POIs, such as a commercial data set, to add to those of the extract."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.roads.osm.opl import OsmTags
from drivescape.roads.pois.objects import USER_DEFINED_TYPE, PoiObjects
from drivescape.roads.pois.place_columns import PlaceColumns
from drivescape.roads.pois.taxonomy import EXCLUDED, NO_CATEGORY, Taxonomy
from drivescape.roads.user_shapes import (
    SHAPE_SUFFIXES,
    Shapes,
    iterate_files,
    read_partition_values,
    read_shapes,
)
from drivescape.tabular.accounting import (
    ExclusionReason,
    RecordCounts,
    format_exclusions,
    log_exclusions,
)
from drivescape.tabular.source_table import Cells

_OTHER_OVERTURE_THEMES = ("addresses", "base", "buildings", "divisions", "transportation")
_QUALITY_KEYS = {
    ExclusionReason.OUTSIDE_MAP: "own_beyond_the_map",
    ExclusionReason.CLOSED: "own_closed",
    ExclusionReason.LOW_CONFIDENCE: "own_low_confidence",
    ExclusionReason.EXCLUDED_CATEGORY: "own_excluded_category",
    ExclusionReason.UNKNOWN_CATEGORY: "own_not_in_taxonomy",
}


def read_user_pois(
    path: Path,
    taxonomy: Taxonomy,
    is_near_map: Callable[[Geometries], Bools],
    bounds: Floats | None,
    min_confidence: float,
) -> tuple[list[PoiObjects], dict[str, int]]:
    """Return the POIs of each table at `path`, and the dropped counts by reason.

    A POI is dropped if `is_near_map` is false for it, if it is closed, if its confidence is below
    `min_confidence`, or if it has no category in `taxonomy`. `is_near_map` must be false outside
    the lon/lat `bounds`, so that those rows need not be read.
    """
    objects_by_table = []
    counts = RecordCounts()
    for table, geometries, source_rows, source_row_count in _iterate_shapes(path, bounds):
        columns = PlaceColumns(table)
        tags = columns.read_tags(taxonomy.keep_tags)
        categories = _classify_rows(columns, tags, taxonomy)
        counts.exclude_records(ExclusionReason.OUTSIDE_MAP, source_row_count - len(source_rows))
        is_kept = np.ones(len(geometries), bool)
        for reason, is_dropped in (
            (ExclusionReason.OUTSIDE_MAP, ~is_near_map(geometries)),
            (ExclusionReason.CLOSED, columns.read_is_closed()),
            (ExclusionReason.LOW_CONFIDENCE, columns.read_is_uncertain(min_confidence)),
            (ExclusionReason.EXCLUDED_CATEGORY, categories == EXCLUDED),
        ):
            counts.exclude_records(reason, int((is_kept & is_dropped).sum()))
            is_kept &= ~is_dropped
        is_unknown = is_kept & (categories == NO_CATEGORY)
        for label, row_count in _count_labels(columns.labels, is_unknown).items():
            counts.exclude_records(ExclusionReason.UNKNOWN_CATEGORY, row_count, label)
        if len(rows := np.flatnonzero(is_kept & ~is_unknown)):
            objects_by_table.append(
                PoiObjects(
                    osm_types=np.full(len(rows), USER_DEFINED_TYPE),
                    osm_ids=counts.source_count + 1 + source_rows[rows],
                    categories=categories[rows],
                    tags=tags.select_rows(rows),
                    geometries=_to_polygons_or_points(geometries[rows]),
                    entrance_object_rows=np.empty(0, int),
                    entrance_lonlat=np.empty((0, 2)),
                )
            )
        counts.source_count += source_row_count
    _report_exclusions(path, sum(map(len, objects_by_table)), counts)
    return objects_by_table, _count_dropped(counts)


def _count_dropped(counts: RecordCounts) -> dict[str, int]:
    """Return the excluded counts by their keys in `quality.json`. Empty if no row was read."""
    totals = dict.fromkeys(_QUALITY_KEYS.values() if counts.source_count else (), 0)
    for (reason, _), row_count in counts.excluded.items():
        totals[_QUALITY_KEYS[reason]] += row_count
    return totals


def _iterate_shapes(path: Path, bounds: Floats | None) -> Iterator[Shapes]:
    """Yield the tables at `path`, with a column for each Hive partition key that they lack."""
    skipped_files = RecordCounts()
    for file in iterate_files("place", [path], SHAPE_SUFFIXES, logs_exclusions=True):
        partition_values = read_partition_values(file, path)
        if (theme := partition_values.get("theme", "")) in _OTHER_OVERTURE_THEMES:
            skipped_files.exclude_records(ExclusionReason.OTHER_THEME, label=theme)
            continue
        for shapes in read_shapes(file, bounds):
            table = shapes.table
            for key, value in partition_values.items():
                table = table.append_column(key, pa.repeat(value, len(table.table)))
            yield shapes._replace(table=table)
    log_exclusions([(path, skipped_files.excluded)])


def _classify_rows(columns: PlaceColumns, tags: OsmTags, taxonomy: Taxonomy) -> Ints:
    """Return each row's category index, from its `tags` or else its first known label."""
    categories = taxonomy.classify_objects(tags)
    classify_label = cache(partial(taxonomy.classify_label, is_overture=columns.is_overture))
    is_excluded = np.zeros(len(tags), bool)
    for column in columns.labels:
        is_pending = categories == NO_CATEGORY
        labels = pa.chunked_array(column).filter(is_pending).combine_chunks().dictionary_encode()
        # The last element is for null labels.
        lookup = np.array([*map(classify_label, labels.dictionary.to_pylist()), NO_CATEGORY])
        categories[is_pending] = lookup[labels.indices.fill_null(-1).to_numpy()]
        if not columns.is_overture:
            # Another source's broader column may have a category, as `park` for `playground`.
            is_excluded |= is_pending & (categories == EXCLUDED)
            categories[is_pending & is_excluded & (categories < 0)] = NO_CATEGORY
    if not columns.labels and len(tags) and (categories == NO_CATEGORY).all():
        raise DrivescapeError(
            f"{columns.table.source} has no column of POI categories. Add a column 'category'. "
            f"Its columns are: {', '.join(columns.table.table.column_names)}."
        )
    return np.where(is_excluded & (categories == NO_CATEGORY), EXCLUDED, categories)


def _count_labels(label_columns: list[Cells], mask: Bools) -> Counter[str]:
    """Count the rows in `mask` by their first non-null label."""
    if label_columns:
        labels = pc.coalesce(*label_columns, "(blank)")
    else:
        labels = pa.repeat("(blank)", len(mask))
    return Counter(labels.filter(mask).to_pylist())


def _to_polygons_or_points(geometries: Geometries) -> Geometries:
    """Repair the polygons in `geometries`, and reduce any other geometry to a point on it."""
    return np.where(
        shapely.get_dimensions(geometries) == 2,
        shapely.make_valid(geometries, method="structure"),
        shapely.point_on_surface(geometries),
    )


def _report_exclusions(path: Path, accepted_count: int, counts: RecordCounts) -> None:
    """Log the excluded POIs. Raise if all were excluded, unless only by their category."""
    exclusions = counts.verify_counts(path, accepted_count)
    reasons = {reason for reason, _ in exclusions} - {ExclusionReason.EXCLUDED_CATEGORY}
    if reasons and not accepted_count:
        hint = (
            " Are latitude and longitude swapped?"
            if reasons == {ExclusionReason.OUTSIDE_MAP}
            else ""
        )
        details = " ".join(format_exclusions([(path, exclusions)]))
        raise DrivescapeError(f"places (--places): {path} contains no usable POI. {details}{hint}")
    log_exclusions([(path, exclusions)])
