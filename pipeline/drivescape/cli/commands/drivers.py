"""The `drivers` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from drivescape.batch.execution import ExecutionOptions
from drivescape.cli.options import OutputDirectory, ParamsFile
from drivescape.cli.params import load_zone_model, resolve_zone_model_path
from drivescape.cli.trace_options import (
    TracePaths,
    add_execution_options,
    add_reading_options,
    finish_trace_run,
)
from drivescape.core.errors import DrivescapeError
from drivescape.matching.settings import MatchSettings
from drivescape.traces.options import ReadingOptions
lazy from drivescape.batch.stored_traces import open_stored_traces
lazy from drivescape.drivers.api import Assessment, assess_partitions
lazy from drivescape.drivers.model import DriverModel
lazy from drivescape.drivers.settings import DriverSettings
lazy from drivescape.report.driver_page import build_driver_page
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.storage.contracts.registry import CONTRACTS_BY_DIRECTORY
lazy from drivescape.storage.files import check_replaceable
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.traces.sources import find_default_scores
lazy from drivescape.trips.annotator import Annotator


@add_execution_options
@add_reading_options
def assess_fleet(
    traces: TracePaths,
    output_directory: OutputDirectory,
    reading_options: ReadingOptions,
    execution_options: ExecutionOptions,
    scores_file: Annotated[
        Path | None,
        Option(
            "--scores",
            help="CSV file of target scores, with driver_id, score and optionally trace_id. "
            "Default: scores.csv in a trace directory.",
        ),
    ] = None,
    model_path: Annotated[
        Path | None,
        Option("--model", help="Apply this driver model from an earlier run instead of training."),
    ] = None,
    map_path: Annotated[
        Path | None,
        Option("--map", help="Map directory or OSM file. Adds speeding and harsh braking by zone."),
    ] = None,
    zone_model_path: Annotated[
        Path | None,
        Option(
            "--zone-model",
            help="Zone model directory. Requires --map. "
            "Default: zones.model in --params, or the pretrained model.",
        ),
    ] = None,
    compare: Annotated[
        bool | None, Option("--compare", help="Also evaluate the baselines and ablations.")
    ] = None,
    use_ptarl: Annotated[
        bool | None,
        Option(
            "--ptarl/--no-ptarl",
            help="Train PTARL embeddings. Default: if torch is installed and there are at least "
            "three drivers.",
        ),
    ] = None,
    step_s: Annotated[
        float | None,
        Option(
            "--step-s",
            help="Minimum time step of driving states and features, in seconds. "
            "The step is chosen per trace.",
        ),
    ] = None,
    slot_type: Annotated[
        str | None,
        Option(
            "--slots",
            help="Time slot type: calendar or trip. "
            "Default: calendar if the drivers' logs cover common periods.",
        ),
    ] = None,
    slot_s: Annotated[
        float | None, Option("--slot-s", help="Duration of a time slot, in seconds.")
    ] = None,
    seed: Annotated[
        int | None, Option("--seed", help="Random seed for training and cross-validation folds.")
    ] = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Compute each driver's risk index, harsh events and speeding, and find high-risk areas.

    Example: drivescape drivers fleet/ --map city.osm.pbf --out assessed
    """
    if model_path and any(
        value is not None for value in (use_ptarl, compare, step_s, slot_type, slot_s, seed)
    ):
        raise DrivescapeError(
            "--model cannot be combined with --compare, --ptarl, --step-s, --slots, --slot-s or "
            "--seed, since a model keeps its training settings. Remove --model or those options."
        )
    if zone_model_path and not map_path:
        raise DrivescapeError("--zone-model requires --map. Add --map, or remove --zone-model.")
    settings = _load_settings(
        params_file,
        use_ptarl=use_ptarl,
        compare=compare,
        step_s=step_s,
        slots=slot_type,
        slot_s=slot_s,
        seed=seed,
    )
    driver_model = DriverModel.load(model_path) if model_path else None
    scores_file = scores_file or find_default_scores(traces)
    roads = RoadMap.load(map_path) if map_path else None
    zone_model = (
        load_zone_model(resolve_zone_model_path(zone_model_path, params_file)) if roads else None
    )
    match_settings = MatchSettings.load_if_present(params_file)
    with open_stored_traces(
        traces,
        reading_options,
        output_directory,
        execution_options,
        by_driver=True,
        dependencies=[map_path] if map_path else [],
        excluded_paths=[scores_file] if scores_file else [],
    ) as stored_traces:
        for contract in CONTRACTS_BY_DIRECTORY["drivers"]:  # fails before the training
            check_replaceable(contract.get_path(output_directory))
        annotator = None
        if roads:
            annotator = Annotator(stored_traces.share_map(roads), zone_model, match_settings)
        assessment = assess_partitions(
            stored_traces,
            scores=scores_file,
            model=driver_model,
            annotator=annotator,
            settings=settings,
        )
        assessment.save(output_directory)
        build_driver_page(assessment, roads).save(output_directory / "report.html")
        _print_metrics(assessment)
        echo(f"The report is {output_directory / 'report.html'}")
    return finish_trace_run(assessment.provenance, reading_options, stored_traces)


def _load_settings(
    params_file: Path | None, *, use_ptarl: bool | None, **overrides: Any
) -> DriverSettings:
    """Load the `drivers` section. `use_ptarl` overrides `ptarl.enabled` unless it is None."""
    settings = DriverSettings.load(params_file, **overrides)
    if use_ptarl is None:
        return settings
    ptarl_settings = settings.ptarl.model_copy(update={"enabled": use_ptarl})
    return settings.model_copy(update={"ptarl": ptarl_settings})


def _print_metrics(assessment: Assessment) -> None:
    """Print the fleet's totals, and R² and Kendall's tau for each scoring method."""
    metrics = assessment.metrics
    noun = f"{'simulated ' * metrics['simulated']}driver{'s' * (metrics['drivers'] > 1)}"
    totals = [f"{metrics['drivers']} {noun}", f"{metrics['distance_km']:,.0f} km"]
    totals += [
        f"{metrics[key]:,} {key.replace('_', ' ')}"
        for key in ("harsh_events", "speeding_episodes")
        if metrics[key] is not None
    ]
    echo(", ".join(totals) + ".")
    if not len(assessment.scores):
        echo("There are no target scores, so none are predicted. See risk_index.")
    for method, scores in metrics["scores"].items():
        if scores["kendall_tau"] is not None:
            echo(f"{method:<28} R2 {scores['r2']:5.2f}   tau {scores['kendall_tau']:5.2f}")
