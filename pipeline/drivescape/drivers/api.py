"""The public function `assess_drivers` and its result."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from drivescape.core.arrays import select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.validation import check_type
from drivescape.drivers.arguments import check_arguments
from drivescape.drivers.diagnostics import (
    check_map_coverage,
    describe_driver_fallback,
    describe_excluded_data,
    describe_sensor_limitations,
    summarise_coverage,
)
from drivescape.drivers.embed.similarity import compute_dispersion_metrics
from drivescape.drivers.measure.comparability import check_comparability
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.fleet_scan import FleetScan
from drivescape.drivers.model import DriverModel
from drivescape.drivers.prediction import (
    ModelOutput,
    apply_model,
    check_training_settings,
    drop_unpredicted_targets,
    evaluate_predictions,
    train_and_predict,
)
from drivescape.drivers.score.targets import ALL_TRACES, TargetScores
from drivescape.drivers.settings import DriverSettings
from drivescape.drivers.tables import build_tables
from drivescape.matching.settings import MatcherName, MatchSettings
from drivescape.storage.contracts.registry import CONTRACTS_BY_DIRECTORY
from drivescape.storage.files import begin_transaction, write_json
from drivescape.storage.provenance import Provenance
from drivescape.storage.result_repr import format_result_repr
from drivescape.storage.stored_results import read_current_tables, read_stored_json
from drivescape.traces.identity import format_id_list
from drivescape.traces.read import TraceSource, read_traces
from drivescape.traces.sources import find_default_scores
from drivescape.traces.table import Partitions, SinglePartition
lazy from drivescape.roads.road_map import MapLike, resolve_map
lazy from drivescape.trips.annotator import Annotator
lazy from drivescape.zones.model import ZoneModelLike, resolve_zone_model

_LOG = logging.getLogger("drivescape")


@dataclass(frozen=True, repr=False)
class Assessment:
    """The result of `assess_drivers`.

    The columns of each table are described in `schemas/drivers`.

    Attributes
    ----------
    graphs : pyarrow.Table
        The two transition graphs of each driver and time slot.
    embeddings : pyarrow.Table
        The PTARL embedding of each slot. Empty without PTARL.
    scores : pyarrow.Table
        The predicted score of each slot. Empty without a scorer.
    drivers : pyarrow.Table
        Each driver's risk index, event rates, speeding, score and similar drivers.
    events : pyarrow.Table
        Harsh acceleration, braking and cornering events.
    speeding_episodes : pyarrow.Table
        Speeding episodes. Empty without a map.
    speeding : pyarrow.Table
        The distance of those episodes, summed by driver and link.
    speeds : pyarrow.Table
        Each trace's speed and speed limit over time.
    risky_areas : pyarrow.Table
        Grid cells with more harsh passes than expected.
    metrics : dict
        Counts, coverage fractions and each method's prediction metrics.
    robustness : dict
        The prediction metrics by score tercile and by characteristic driving state.
    notices : list of str
        Warnings about excluded data and other limitations. They are also logged.
    model : DriverModel
        The model that was trained or applied.
    provenance : Provenance
        The map, models and settings of the run. Each table's metadata also contains it.
    """

    graphs: pa.Table
    embeddings: pa.Table
    scores: pa.Table
    drivers: pa.Table
    events: pa.Table
    speeding_episodes: pa.Table
    speeding: pa.Table
    speeds: pa.Table
    risky_areas: pa.Table
    metrics: dict[str, Any]
    robustness: dict[str, Any]
    notices: list[str]
    model: DriverModel
    provenance: Provenance

    def __repr__(self) -> str:
        return format_result_repr(type(self).__name__, vars(self))

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read a directory that `save` or `drivescape drivers` wrote.

        Parameters
        ----------
        directory : str or os.PathLike
            The directory of the tables.

        Returns
        -------
        Assessment
            The stored result. The run's warnings are not stored, so `notices` only says that.

        Raises
        ------
        DrivescapeError
            If a file is missing or damaged, or a table is not from the latest run in `directory`.
        """
        names = [contract.name for contract in CONTRACTS_BY_DIRECTORY["drivers"]]
        tables = read_current_tables(directory, names, "drivers")
        return cls(
            **tables,
            metrics=read_stored_json(directory, "metrics", "drivers"),
            robustness=read_stored_json(directory, "robustness", "drivers"),
            notices=["This result was loaded from files, which do not include its run's warnings."],
            model=DriverModel.load(directory),
            provenance=Provenance.from_schema(tables["drivers"].schema) or Provenance(),
        )

    @begin_transaction()
    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the tables as Parquet files, with `metrics.json`, `robustness.json` and `model/`.

        Parameters
        ----------
        directory : str or os.PathLike
            Output directory. It is created if it does not exist. Other files in it are unchanged.
        """
        directory = Path(directory)
        for contract in CONTRACTS_BY_DIRECTORY["drivers"]:
            contract.write_table(getattr(self, contract.name), directory)
        self.model.save(directory / "model")
        write_json(directory / "robustness.json", self.robustness)
        write_json(directory / "metrics.json", self.metrics)


def assess_drivers(
    traces: TraceSource,
    *,
    scores: Any = None,
    model: DriverModel | str | os.PathLike[str] | None = None,
    roads: MapLike | None = None,
    settings: DriverSettings | None = None,
    zone_model: ZoneModelLike | None = None,
    matcher: MatcherName | None = None,
    noise_m: float | None = None,
    max_gap_s: float | None = None,
) -> Assessment:
    """Measure each driver's risk index, harsh events and speeding, and find risky areas.

    Drivers are also embedded with PTARL if torch is installed, and scored if `scores` or a model
    with a scorer is passed.

    Parameters
    ----------
    traces : TraceSource
        Any input that `read_traces` accepts. It must have timestamps.
    scores : str, os.PathLike or table, optional
        Target scores: a CSV file, a workbook or a table with the columns `driver_id`, `score` and
        optionally `trace_id`. Defaults to the file `scores.csv` in a directory of `traces`.
    model : DriverModel, str or os.PathLike, optional
        A trained model, or its directory, to apply with its training settings. `scores` are then
        used only to evaluate it. By default a new model is trained.
    roads : RoadMap, str or os.PathLike, optional
        A map, or the path of a built map or an OSM file. Required for speeding and for braking
        in zones.
    settings : DriverSettings, optional
        Measurement and training settings. Cannot be combined with `model`.
    zone_model : ZoneModel, str or os.PathLike, optional
        A zone model or its directory. Defaults to the pretrained model. Requires `roads`.
    matcher : {"hmm", "leuven"}, optional
        Map matcher. Defaults to "hmm". Requires `roads`.
    noise_m : float, optional
        Position error per axis, in metres. Estimated per trace if None. Requires `roads`.
    max_gap_s : float, optional
        Movement during a longer sampling gap starts a new segment of the matched route. Defaults
        to 1800. Requires `roads`.

    Returns
    -------
    Assessment
        The result tables, metrics, warnings and model.

    Raises
    ------
    DrivescapeError
        If an argument is invalid or cannot take effect, or no trace can be measured.
    """
    match_options = {"matcher": matcher, "noise_m": noise_m, "max_gap_s": max_gap_s}
    map_options = {"zone_model": zone_model, **match_options}
    check_arguments(model=model, roads=roads, settings=settings, map_options=map_options)
    if isinstance(model, str | os.PathLike):
        model = DriverModel.load(model)
    elif model is not None:
        check_type("model", model, DriverModel, "The directory of a saved model is also accepted.")
    annotator = None
    if roads is not None:
        zone_model = resolve_zone_model(zone_model, "zone_model")
        match_settings = MatchSettings.load(None, **match_options)
        annotator = Annotator(resolve_map(roads), zone_model, match_settings)
    partitions = SinglePartition(read_traces(traces))
    if scores is None and isinstance(traces, str | os.PathLike | list | tuple):
        paths = traces if isinstance(traces, list | tuple) else [traces]
        scores = find_default_scores(map(Path, paths))
    return assess_partitions(
        partitions, scores=scores, model=model, annotator=annotator, settings=settings
    )


def assess_partitions(
    partitions: Partitions,
    *,
    scores: Any = None,
    model: DriverModel | None = None,
    annotator: Annotator | None = None,
    settings: DriverSettings | None = None,
) -> Assessment:
    """Run `assess_drivers` in two passes over `partitions`, loading one partition at a time."""
    settings = model.settings if model else settings or DriverSettings()
    if not model:
        check_training_settings(settings, has_scores=scores is not None)
    scan = FleetScan.from_partitions(partitions, settings)
    targets, warnings = _read_targets(scores, scan)
    settings = _resolve_slot_type(targets, settings)
    measurements = FleetMeasurements.from_partitions(
        partitions, scan, settings, annotator, uses_chords=bool(model and model.uses_chords)
    )
    roads = annotator.roads if annotator else None
    warnings += [
        *describe_driver_fallback(scan),
        *(check_map_coverage(measurements, roads) if roads else []),
        *describe_excluded_data(measurements, scan),
        *describe_sensor_limitations(measurements, scan),
        *check_comparability(measurements, scan.interval_s),
    ]
    if targets:
        targets = select_rows(targets, targets.build_pooling_matrix(measurements).sum(axis=1) > 0)

    if model:
        output = apply_model(model, measurements, scan, settings)
    else:
        output = train_and_predict(measurements, scan, targets, settings)
    targets = drop_unpredicted_targets(targets, output, measurements)
    score_metrics, robustness = evaluate_predictions(targets, output, measurements)
    warnings += output.warnings
    for warning in warnings:
        _LOG.warning(warning)

    provenance = _build_provenance(output, annotator, is_simulated=scan.is_simulated)
    tables = build_tables(measurements, output, targets, roads)
    embedding_metrics = (
        compute_dispersion_metrics(output.embeddings) if output.model.ptarl else None
    )
    return Assessment(
        **provenance.attach_to_tables(tables),
        metrics=summarise_coverage(measurements, scan)
        | {"embeddings": embedding_metrics, "scores": score_metrics},
        robustness=robustness,
        notices=warnings,
        model=output.model,
        provenance=provenance,
    )


def _read_targets(scores: Any, scan: FleetScan) -> tuple[TargetScores | None, list[str]]:
    """Return the targets in `scores`, and a warning if some of its ids are not in the traces."""
    if scores is None:
        return None, []
    targets, unknown_ids = TargetScores.from_source(scores, scan.fleet)
    if not unknown_ids:
        return targets, []
    return targets, [
        f"Scores excluded because their ids are not in the traces: {format_id_list(unknown_ids)}. "
        "Check the spelling."
    ]


def _resolve_slot_type(targets: TargetScores | None, settings: DriverSettings) -> DriverSettings:
    """Return `settings` with `slots="trip"` if `targets` has per-trip scores."""
    if targets is None or (targets.trace == ALL_TRACES).all():
        return settings
    if settings.slots == "calendar":
        raise DrivescapeError(
            "Per-trip scores require slots='trip' (--slots trip), got slots='calendar'. Train "
            "with trip slots, or pass one score per driver."
        )
    return settings.model_copy(update={"slots": "trip"})


def _build_provenance(
    output: ModelOutput, annotator: Annotator | None, *, is_simulated: bool
) -> Provenance:
    """Return the record of the driver model and settings, merged with that of `annotator`."""
    models = {"driver_model": output.model.record}
    provenance = Provenance.from_inputs([], models, [output.settings], is_simulated=is_simulated)
    if annotator is None:
        return provenance
    map_provenance = annotator.describe_inputs(pa.schema([]))
    return provenance.model_copy(
        update={
            "maps": map_provenance.maps,
            "models": map_provenance.models | models,
            "settings": map_provenance.settings | provenance.settings,
        }
    )
