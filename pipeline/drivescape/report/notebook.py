"""The public function `show`, which builds the page of a map or a result."""

import os
from pathlib import Path

import pyarrow as pa

from drivescape.core.errors import DrivescapeError
from drivescape.matching.results import MatchResult
from drivescape.matching.statistics import MatchStatistics
from drivescape.report.base_map import build_base_map
from drivescape.report.pages import Page, render_page
from drivescape.report.trip_page import build_trip_page, convert_routes_to_trips, format_annotation
from drivescape.roads.empty_map import check_optional_map, resolve_optional_map
from drivescape.roads.road_map import MapLike, RoadMap, resolve_map
from drivescape.storage.provenance import Provenance
lazy from drivescape.drivers.api import Assessment
lazy from drivescape.report.driver_page import build_driver_page
lazy from drivescape.report.summary_page import build_summary_page
lazy from drivescape.report.zone_page import build_zone_page, select_displayed_rows
lazy from drivescape.traffic.summaries import Summary
lazy from drivescape.trips.annotate import Annotation
lazy from drivescape.zones.road_zones import RoadZones

type Displayable = RoadMap | RoadZones | MatchResult | Summary | Assessment


def show(subject: Displayable | str | os.PathLike[str], roads: MapLike | None = None) -> Page:
    """Build an interactive HTML page of a map, its zones or a result.

    Parameters
    ----------
    subject : RoadMap, RoadZones, MatchResult, Annotation, Summary, Assessment or path-like
        What to display: a map, its zones, or the result of `match`, `annotate`, `summarise` or
        `assess_drivers`. A path
        names a built map, an OSM file or the directory of a stored result.
    roads : RoadMap or path-like, optional
        The map that the result was computed on, or the path of a built map or an OSM file.
        Required for a result of `match`, `annotate` or `summarise` that was made with a map. For
        that of `assess_drivers`, it adds a base map and speeding episodes. Otherwise it is
        ignored.

    Returns
    -------
    Page
        A self-contained HTML document. A notebook displays it, and `Page.save` writes it.

    Raises
    ------
    DrivescapeError
        If `subject` has an unsupported type, or if a required `roads` is None or is not the map
        that the result was computed on.
    """
    if isinstance(subject, str | os.PathLike):
        subject = _load_subject(subject)
    match subject:
        case RoadMap():
            return _build_map_page(subject)
        case RoadZones():
            tables = (select_displayed_rows(table, subject.model) for table in subject.tables())
            return build_zone_page(tables, subject.roads, subject.model)
        case MatchResult():
            return _build_match_page(subject, _resolve_result_map(subject, roads))
        case Summary():
            is_simulated = (subject.provenance or Provenance()).is_simulated
            roads = _resolve_result_map(subject, roads)
            return build_summary_page(subject, roads, is_simulated=is_simulated)
        case Assessment():
            roads = None if roads is None else resolve_map(roads, pois=False)
            return build_driver_page(subject, roads)
    raise DrivescapeError(
        "subject must be a RoadMap, RoadZones, a path, or the result of match, annotate, "
        f"summarise or assess_drivers, got {type(subject).__name__}."
    )


def _load_subject(path: str | os.PathLike[str]) -> Displayable:
    """Load the result in the directory `path`, or else the map at `path`."""
    table_names = {file.stem for file in Path(path).glob("*.parquet")}
    if len(table_names & {"fixes", "days", "drivers"}) > 1:
        raise DrivescapeError(
            f"subject is ambiguous: {path} has the results of several commands. Load one with "
            "Annotation.load, MatchResult.load, Summary.load or Assessment.load."
        )
    if "fixes" in table_names:
        return (Annotation if "trips" in table_names else MatchResult).load(path)
    if "days" in table_names:
        return Summary.load(path)
    if "drivers" in table_names:
        return Assessment.load(path)
    return resolve_map(path, pois=False)


def _resolve_result_map(result: MatchResult | Summary, roads: MapLike | None) -> RoadMap:
    """Return the map `roads`, after checking that `result` needs no other map."""
    if roads is None and (result.provenance is None or result.provenance.maps):
        raise DrivescapeError(
            f"roads is required to show a result of type {type(result).__name__}, got None. "
            "Call show(result, roads) with the map that the result was computed on."
        )
    roads = resolve_optional_map(roads, pois=False)
    check_optional_map(result.provenance, roads, "The result")
    return roads


def _build_map_page(roads: RoadMap) -> Page:
    links = build_base_map(roads)
    return render_page(
        "roads", {"roads": links}, displayed_count=len(links), total_count=len(roads.links)
    )


def _build_match_page(result: MatchResult, roads: RoadMap) -> Page:
    """Return the trip page of `result`. If it is not an `Annotation`, each route is one trip."""
    tables: dict[str, pa.Table] = {"trips": convert_routes_to_trips(result.routes)} | vars(result)
    models = (result.provenance or Provenance()).models
    statistics = MatchStatistics.from_tables(result.fixes, result.routes)

    def load_chunks(name: str) -> list[pa.Table]:
        return [tables[name]] if name in tables else []

    return build_trip_page(
        load_chunks,
        roads,
        summary=format_annotation(statistics, roads, load_chunks)
        if isinstance(result, Annotation)
        else str(statistics),
        fix_count=len(result.fixes),
        labels=result.labels if isinstance(result, Annotation) else (),
        is_pretrained_model=any(model.is_pretrained for model in models.values()),
    )
