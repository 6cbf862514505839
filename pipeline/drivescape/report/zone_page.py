"""The HTML map of `drivescape zones`: each zone's link segments and its supporting POIs."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats
from drivescape.report.base_map import build_base_map, extract_vertices
from drivescape.report.pages import Page, render_page
from drivescape.roads.road_map import RoadMap
from drivescape.zones.model import ZoneModel

_MAX_SEGMENTS = 60_000
_MIN_DISPLAYED_PROBABILITY = 0.1


def select_displayed_rows(table: pa.Table, model: ZoneModel) -> pa.Table:
    """Return the rows of a zones table that the page displays.

    These are all of a user's road sections, or the link segments for which some zone's probability
    reaches `_MIN_DISPLAYED_PROBABILITY` or the lowest threshold of `model`.
    """
    if "sample_id" in table.column_names:
        return table
    min_probability = min(_MIN_DISPLAYED_PROBABILITY, *model.thresholds)
    return table.filter(_compute_max_probabilities(table, model) >= min_probability)


def build_zone_page(tables: Iterable[pa.Table], roads: RoadMap, model: ZoneModel) -> Page:
    """Return the map of `tables`, which come from `select_displayed_rows`.

    Above `_MAX_SEGMENTS` rows, those with the highest probabilities are kept.
    """
    table = pa.concat_tables(tables)
    probability_order = np.argsort(-_compute_max_probabilities(table, model))
    segments = table.take(np.sort(probability_order[:_MAX_SEGMENTS]))
    columns = {name: segments[name] for name in ("geometry", "near_edge")}
    if "sample_id" in segments.column_names:
        columns["street"] = segments["sample_id"]
    else:
        columns["street"] = roads.street_names.take(segments["link_id"])
        columns["length_m"] = pc.subtract(segments["end_m"], segments["start_m"])
    for index, label in enumerate(model.labels):
        columns |= {
            f"is_positive{index}": segments[label],
            f"probability{index}": segments[f"{label}_probability"],
            f"pois{index}": segments[f"{label}_pois"],
        }
    return render_page(
        "zones",
        {"segments": pa.table(columns), "roads": build_base_map(roads, extract_vertices(segments))},
        {"labels": list(model.labels), "min_displayed_probability": _MIN_DISPLAYED_PROBABILITY},
        displayed_count=len(segments),
        total_count=len(table),
        is_pretrained_model=model.is_pretrained,
    )


def _compute_max_probabilities(table: pa.Table, model: ZoneModel) -> Floats:
    """Return the highest zone probability in each row of `table`."""
    return np.max([table[f"{label}_probability"].to_numpy() for label in model.labels], axis=0)
