"""Measure speed limit coverage, and the accuracy of the defaults on roads whose tags are hidden.

    python benchmarks/default_limits.py EXTRACT... [--drives TRACES EXTRACT]...

Fractions are by length, over public roads except service roads and tracks. Only tagged roads have a
reference value, and mappers tag exceptions first, so accuracy on untagged roads is probably higher.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from drivescape import RoadMap, match
from drivescape.roads.build import tables
from drivescape.roads.limits.assign import ROAD_TYPE_KEY_PATTERN

EXCLUDED_CLASSES = ["service", "track", "pedestrian", "ferry", "car_train"]
TAGGED_SOURCES = ["tagged", "code", "unlimited"]


def read_link_limits(extract: Path) -> pd.DataFrame:
    """Return the public links with their `kmh` (infinity if unlimited), ceiling and source."""
    roads = RoadMap.from_osm(extract, pois=False)
    links = roads.links.to_pandas()
    limits = roads.speed_limits.along(links.link_id, links.forward_allowed)
    source = limits.source.to_pandas()
    kmh = np.where(source.notna() & np.isnan(limits.kmh), np.inf, limits.kmh)
    links = links.assign(kmh=kmh, ceiling_kmh=limits.ceiling_kmh, source=source)
    return links[(links.access == "public") & ~links.road_class.isin(EXCLUDED_CLASSES)]


def compare_with_defaults(extract: Path) -> pd.DataFrame:
    """Return each link's limit, with the default and ceiling that it has without limit tags."""
    links = read_link_limits(extract)
    with patch.object(tables, "LIMIT_KEY_PATTERN", ROAD_TYPE_KEY_PATTERN):
        defaults = read_link_limits(extract)
    return links.assign(default_kmh=defaults.kmh, ceiling_kmh=defaults.ceiling_kmh)


def compute_length_fraction(rows: pd.DataFrame, mask: pd.Series) -> float:
    return rows.length_m[mask].sum() / rows.length_m.sum() if len(rows) else np.nan


def compute_metrics(links: pd.DataFrame) -> list[float]:
    """Return the five fractions of a region's table row."""
    is_tagged = links.source.isin(TAGGED_SOURCES)
    evaluated = links[is_tagged & links.default_kmh.notna()]
    error_kmh = (evaluated.default_kmh.clip(upper=999) - evaluated.kmh.clip(upper=999)).abs()
    return [
        compute_length_fraction(links, is_tagged),
        compute_length_fraction(links, links.source.notna()),
        compute_length_fraction(evaluated, error_kmh < 2),
        compute_length_fraction(evaluated, error_kmh < 20.5),
        compute_length_fraction(evaluated, evaluated.ceiling_kmh < evaluated.kmh - 2),
    ]


def print_row(name: str, length_km: float, fractions: list[float]) -> None:
    cells = ["" if np.isnan(fraction) else f"{fraction:.0%}" for fraction in fractions]
    print(f"| {name} | {length_km:,.0f} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extracts", type=Path, nargs="*")
    parser.add_argument("--drives", type=Path, nargs=2, action="append", default=[])
    options = parser.parse_args()

    print("| Region | km | Tagged | With defaults | Exact | Within 20 km/h | Ceiling too low |")
    print("|---" * 7 + "|")
    regions = {
        path.name.partition(".")[0]: compare_with_defaults(path) for path in options.extracts
    }
    if regions:
        regions["All"] = pd.concat(regions.values(), ignore_index=True)
    for name, links in regions.items():
        print_row(name, links.length_m.sum() / 1000, compute_metrics(links))

    print("\n| Drives | km | Tagged | With defaults |\n" + "|---" * 4 + "|")
    for traces, extract in options.drives:
        roads = RoadMap.from_osm(extract, pois=False)
        traversals = match(traces, roads).traversals.to_pandas()
        source = roads.speed_limits.along(traversals.link_id, traversals.forward).source.to_pandas()
        masks = source.isin(TAGGED_SOURCES), source.notna()
        fractions = [compute_length_fraction(traversals, mask) for mask in masks]
        print_row(traces.name, traversals.length_m.sum() / 1000, fractions)


if __name__ == "__main__":
    main()
