"""The public function `summarise`, its result, and the map-reduce aggregator behind it."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pyarrow as pa

from drivescape.core.validation import check_type
from drivescape.roads.empty_map import (
    check_optional_map,
    is_empty_map,
    list_map_records,
    resolve_optional_map,
)
from drivescape.roads.road_map import MapLike, RoadMap
from drivescape.storage.provenance import Provenance
from drivescape.storage.result_repr import format_result_repr
from drivescape.storage.stored_results import has_simulated_fixes, read_current_tables
from drivescape.traces.options import check_time_zone
from drivescape.traffic.partial_sums import (
    KEY_COLUMNS,
    NamedRows,
    SummaryContext,
    aggregate_by_keys,
    sum_stops,
    sum_traversals,
    sum_trips,
    sum_visits,
)
from drivescape.traffic.settings import SummarySettings
from drivescape.traffic.source_tables import list_source_columns, upgrade_source_table
from drivescape.traffic.summary_tables import (
    build_coverage,
    build_days,
    build_road_speeds,
    build_stop_places,
)
lazy from drivescape.traffic.periods.repeats import RepeatedTrips
lazy from drivescape.traffic.periods.timelines import combine_periods
lazy from drivescape.trips.annotate import Annotation
lazy from drivescape.trips.vehicles.invariants import report_inconsistencies

_LOG = logging.getLogger("drivescape")
_MAX_UNMERGED_ROW_COUNT = 500_000


class _SummarySource(NamedTuple):
    """How one table of `annotate` contributes to the summary tables `output_names`."""

    sum_rows: Callable[[SummaryContext, pa.Table], NamedRows]
    output_names: tuple[str, ...]


SOURCE_TABLES = {
    "trips": _SummarySource(sum_trips, output_names=("days", "coverage")),
    "stops": _SummarySource(sum_stops, output_names=("days", "stop_places")),
    "visits": _SummarySource(sum_visits, output_names=("coverage",)),
    "traversals": _SummarySource(sum_traversals, output_names=("coverage", "road_speeds")),
}
# The tables that several results contribute to only after they are combined.
TIMELINE_TABLE_NAMES = ("trips", "stops")

type AnnotationLike = Annotation | str | os.PathLike[str]
type PartialSums = list[tuple[str, pa.Table]]


class Summary(NamedTuple):
    """The result of `summarise`: Arrow tables whose columns are described in `schemas/trips`.

    Attributes
    ----------
    days : pyarrow.Table
        One row per vehicle and local day, with its distance, driving time and standing time.
    coverage : pyarrow.Table
        The distance by road class, zone, speed limit, daylight and evidence.
    road_speeds : pyarrow.Table
        One row per link, direction and local hour, with its passes, speed and delay.
    stop_places : pyarrow.Table
        One row per place at which vehicles stopped.
    """

    days: pa.Table
    coverage: pa.Table
    road_speeds: pa.Table
    stop_places: pa.Table

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read the output directory of `drivescape summarise` into memory.

        Parameters
        ----------
        directory : str or os.PathLike
            The `--out` directory of the command.

        Returns
        -------
        Summary
            The stored tables. `provenance` is None if the release that wrote them recorded none.

        Raises
        ------
        DrivescapeError
            If a table is missing, damaged, or not from the latest run in `directory`.
        """
        return cls(**read_current_tables(directory, cls._fields, "summarise"))

    @property
    def provenance(self) -> Provenance | None:
        """The map and settings that produced this summary, and those of its `sources`."""
        return Provenance.from_schema(self.days.schema)

    def __repr__(self) -> str:
        return format_result_repr(type(self).__name__, self._asdict())


def summarise(
    annotation: AnnotationLike | Sequence[AnnotationLike],
    roads: MapLike | None = None,
    *,
    time_zone: str | None = None,
) -> Summary:
    """Aggregate annotated traces by day, road and place.

    Parameters
    ----------
    annotation : Annotation, str, os.PathLike or a sequence of them
        The result of `annotate`, or the output directory of `drivescape annotate`. Each vehicle's
        trips and stops are joined across several results, and count once where those overlap.
    roads : RoadMap, str or os.PathLike, optional
        The map that `annotation` was made with, or the path of a built map or an OSM file. Omit
        it if `annotation` was made without a map. `road_speeds` is then empty.
    time_zone : str, optional
        IANA time zone for days and hours, such as "Europe/Berlin". Defaults to the time zone at
        each position.

    Returns
    -------
    Summary
        The tables `days`, `coverage`, `road_speeds` and `stop_places`.

    Raises
    ------
    DrivescapeError
        If `annotation` was made with a map other than `roads`, its directory has a missing, damaged
        or stale table, or `time_zone` is unknown.
    """
    aggregator = SummaryAggregator(resolve_optional_map(roads, pois=False), time_zone)
    annotations = (
        annotation if isinstance(annotation, list | tuple) and annotation else [annotation]
    )
    results, is_simulated = zip(*map(_load_tables, annotations), strict=True)
    names = [f"annotation[{index}]" for index in range(len(results))]
    schemas = {}
    for result_name, tables in zip(names, results, strict=True):
        for name, table in tables.items():
            description = f"The table '{name}'" + f" of {result_name}" * (len(results) > 1)
            schemas[description] = table.schema
            columns = list_source_columns(name, table.schema, description)
            tables[name] = upgrade_source_table(name, table.select(columns))
    provenance = aggregator.validate_sources(schemas, is_simulated=any(is_simulated))

    timeline_tables = [[tables.pop(name) for tables in results] for name in TIMELINE_TABLE_NAMES]
    partial_sums, repeats = aggregator.sum_timelines(names, *timeline_tables)
    for tables, repeated_trips in zip(results, repeats, strict=True):
        for name, table in tables.items():
            partial_sums += aggregator.compute_partial_sums(name, table, repeated_trips).items()
    return aggregator.merge_partial_sums(partial_sums, provenance)


def _load_tables(annotation: Any) -> tuple[dict[str, pa.Table], bool]:
    """Return the `SOURCE_TABLES` of one `AnnotationLike`, and whether it is simulated."""
    if isinstance(annotation, str | os.PathLike):
        tables = read_current_tables(annotation, SOURCE_TABLES, "annotate")
        return tables, has_simulated_fixes(annotation)
    check_type("annotation", annotation, Annotation, "Its directory's path is also accepted.")
    tables = {name: getattr(annotation, name) for name in SOURCE_TABLES}
    return tables, "simulated" in annotation.fixes.schema.names


@dataclass(frozen=True)
class SummaryAggregator:
    """A map-reduce aggregator. Partial sums of any rows, from any process, can be merged."""

    roads: RoadMap
    time_zone: str | None = None

    def __post_init__(self) -> None:
        if self.time_zone is not None:
            check_time_zone(self.time_zone)

    def validate_sources(
        self, schemas: Mapping[str, pa.Schema], *, is_simulated: bool = False
    ) -> Provenance:
        """Check that the named tables were made with this map. Return the summary's provenance."""
        sources: list[Provenance] = []
        for name, schema in schemas.items():
            if (source := Provenance.from_schema(schema)) and source not in sources:
                check_optional_map(source, self.roads, name)
                if not (source.maps or is_empty_map(self.roads)):
                    _LOG.warning(
                        "%s was made without a map, so its distance counts as off the roads. "
                        "For road speeds, run `annotate` again with this map.",
                        name,
                    )
                sources.append(source)
        return Provenance.from_inputs(
            list_map_records(self.roads),
            settings=[SummarySettings(time_zone=self.time_zone)],
            is_simulated=is_simulated or any(source.is_simulated for source in sources),
            sources=sources,
        )

    def sum_timelines(
        self, names: Sequence[str], trip_tables: list[pa.Table], stop_tables: list[pa.Table]
    ) -> tuple[PartialSums, list[RepeatedTrips | None]]:
        """Return the sums for the trips and stops of the results `names`, and their repeats."""
        repeats: list[RepeatedTrips | None]
        trips, stops, repeats = trip_tables[0], stop_tables[0], [None]
        if len(names) > 1:
            trips, stops, repeats = combine_periods(names, trip_tables, stop_tables)
        trip_sums = self.compute_partial_sums("trips", trips)
        return [*trip_sums.items(), *self.compute_partial_sums("stops", stops).items()], repeats

    def compute_partial_sums(
        self, source: str, table: pa.Table, repeats: RepeatedTrips | None = None
    ) -> dict[str, pa.Table]:
        """Return the sums by summary table for `table`, a result of `upgrade_source_table`."""
        sum_rows, output_names = SOURCE_TABLES[source]
        table = repeats.discount_rows(table) if repeats else table
        rows_by_output: dict[str, list[pa.Table]] = {name: [] for name in output_names}
        for name, rows in sum_rows(SummaryContext(self.roads, self.time_zone), table):
            rows_by_output[name].append(rows)
        return {name: aggregate_by_keys(name, tables) for name, tables in rows_by_output.items()}

    def merge_partial_sums(
        self, sums: Iterable[tuple[str, pa.Table]], provenance: Provenance
    ) -> Summary:
        """Merge `sums`, the items of `compute_partial_sums`, into tables that have `provenance`."""
        pending: dict[str, list[pa.Table]] = {name: [] for name in KEY_COLUMNS}
        for name, table in sums:
            pending[name].append(table)
            if sum(map(len, pending[name][1:])) > _MAX_UNMERGED_ROW_COUNT:
                pending[name] = [aggregate_by_keys(name, pending[name])]
        totals = {name: aggregate_by_keys(name, tables) for name, tables in pending.items()}
        tables = {
            "days": build_days(totals["days"]),
            "coverage": build_coverage(totals["coverage"]),
            "road_speeds": build_road_speeds(totals["road_speeds"], self.roads),
            "stop_places": build_stop_places(totals["stop_places"]),
        }
        if tables["days"]["inconsistency"].null_count < len(tables["days"]):
            report_inconsistencies([tables["days"]])
        return Summary(**provenance.attach_to_tables(tables))
