"""The stages from labels to scores: `samples`, `vicinity`, `features`, `train` and `evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo
lazy import pyarrow as pa

from drivescape.cli.options import LabelColumns, MapPath, MatcherOption, OutputDirectory, ParamsFile
from drivescape.cli.params import read_regions
from drivescape.core.errors import DrivescapeError
lazy from drivescape.core.progress import track_progress
lazy from drivescape.matching.settings import MatchSettings
lazy from drivescape.report.evaluation_page import ReportSettings, build_evaluation_page
lazy from drivescape.report.search_plots import write_plot_data
lazy from drivescape.roads.identity import check_map
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.storage.contracts.zone_features import ENCOUNTERS, SURROUNDINGS
lazy from drivescape.storage.contracts.zone_samples import (
    SAMPLE_LINKS,
    SAMPLES,
    VICINITIES,
    VICINITY_POIS,
)
lazy from drivescape.storage.manifests import read_provenance
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.zones.engines.settings import TrainSettings
lazy from drivescape.zones.experiments.dataset import (
    Dataset,
    pool_regions,
    read_features,
    write_features,
)
lazy from drivescape.zones.experiments.evaluation import Evaluation
lazy from drivescape.zones.experiments.runs import load_models, save_models, train_models
lazy from drivescape.zones.experiments.vicinity import VicinitySettings, find_vicinities
lazy from drivescape.zones.labels import find_label_file, read_labels
lazy from drivescape.zones.training.examples import extract_section_features
lazy from drivescape.zones.training.samples import SampleSettings, match_samples
lazy from drivescape.zones.training.splits import SplitSettings

FeaturesDirectory = Annotated[
    Path, Argument(metavar="features", help="Directory written by `drivescape features`.")
]


def match_labelled_sections(
    labels_path: Annotated[
        Path, Argument(metavar="labels", help="Label file, or with --region a directory of them.")
    ],
    map_path: MapPath,
    output_directory: OutputDirectory,
    region: Annotated[
        str | None,
        Option("--region", help="Use this region's label file in the directory, if it has one."),
    ] = None,
    label_columns: LabelColumns = None,
    matcher: MatcherOption = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Map-match labelled road sections.

    Example: drivescape samples my-labels.geojson --map maps/city --out samples/city
    """
    match_settings = MatchSettings.load(params_file, matcher=matcher)
    sample_settings = SampleSettings.load(params_file, label_columns=label_columns)
    if labels_path.is_dir() and region is None:
        raise DrivescapeError(f"{labels_path} is a directory. Pass a file in it, or add --region.")
    label_file = (
        find_label_file(labels_path, region) if region and labels_path.is_dir() else labels_path
    )
    if label_file is None:
        echo(f"{labels_path} has no labels for {region}, so that region is not used for training.")
        samples = SAMPLES.build_empty_table()
        sample_links = SAMPLE_LINKS.build_empty_table()
        map_records = []
    else:
        sections = read_labels(label_file, sample_settings.label_columns)
        roads = RoadMap.load(map_path, pois=False)
        samples, sample_links = match_samples(sections, roads, match_settings)
        check_map_coverage(samples, label_file, map_path)
        map_records = [roads.record]
        _print_match_statuses(samples)
    SAMPLES.write_table(samples, output_directory)
    SAMPLE_LINKS.write_table(sample_links, output_directory)
    return Provenance.from_inputs(map_records, settings=[match_settings, sample_settings])


def collect_vicinities(
    samples_directory: Annotated[
        Path, Argument(metavar="samples", help="Directory written by `drivescape samples`.")
    ],
    map_path: MapPath,
    output_directory: OutputDirectory,
    params_file: ParamsFile = None,
) -> Provenance:
    """Resize each matched road section to a standard length, and collect its POIs and features.

    Example: drivescape vicinity samples/city --map maps/city --out vicinity/city
    """
    settings = VicinitySettings.load(params_file)
    roads = RoadMap.load(map_path)
    samples = SAMPLES.read_table(samples_directory)
    sample_links = SAMPLE_LINKS.read_table(samples_directory)
    sources = read_provenance([samples_directory], "samples")
    for source in sources:
        check_map(source, roads.record, str(samples_directory))
    vicinities, pois = find_vicinities(samples, sample_links, roads, settings)
    window_features, pair_features = extract_section_features(samples, sample_links, roads)
    SURROUNDINGS.write_table(window_features, output_directory)
    ENCOUNTERS.write_table(pair_features, output_directory)
    VICINITIES.write_table(vicinities, output_directory)
    VICINITY_POIS.write_table(pois, output_directory)
    echo(f"{len(vicinities)} vicinities with {len(pois)} POIs written to {output_directory}")
    return Provenance.from_inputs([roads.record], settings=[settings], sources=sources)


def compute_features(
    vicinity_root: Annotated[
        Path,
        Argument(
            metavar="vicinity_root",
            help="Directory with one subdirectory per region, written by `drivescape vicinity`.",
        ),
    ],
    output_directory: OutputDirectory,
    regions: Annotated[
        list[str] | None,
        Option(
            "--region",
            help="Region to include. Repeatable. Default: `regions` in --params, or helsinki.",
        ),
    ] = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Split the labelled road sections into training and test sets, and compute POI beliefs.

    Example: drivescape features data/vicinity --region helsinki --out data/features
    """
    settings = SplitSettings.load(params_file)
    regions = regions or read_regions(params_file)
    dataset = pool_regions(vicinity_root, regions)
    dataset = dataset.apply_split(settings)
    dataset.write_tables(output_directory)
    write_features(dataset, output_directory)
    echo(
        f"{(~dataset.is_test).sum()} training and {dataset.is_test.sum()} test sections; "
        f"{dataset.unmatched.num_rows} excluded as unmatched. Wrote {output_directory}."
    )
    sources = read_provenance([vicinity_root / name for name in sorted(set(regions))], "vicinity")
    return Provenance.from_inputs(settings=[settings], sources=sources)


def train_engines(
    features_directory: FeaturesDirectory,
    output_directory: OutputDirectory,
    engine_names: Annotated[
        list[str] | None, Option("--engine", help="Engine to train. Repeatable. Default: all.")
    ] = None,
    job_count: Annotated[
        int | None,
        Option(
            "--jobs", min=1, help="Number of engines to train in parallel. Default: one per core."
        ),
    ] = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Search hyperparameters and fit the inference engines on the training set.

    Example: drivescape train data/features --engine svm-rbf --out data/models
    """
    settings = TrainSettings.load(params_file, engines=engine_names or None)
    dataset = Dataset.from_directory(features_directory)
    beliefs = read_features(dataset, features_directory) if (~dataset.is_test).any() else None
    pending_models = train_models(dataset, settings, job_count, beliefs)
    models = list(track_progress(pending_models, "Training", len(settings.engines)))
    save_models(models, dataset, output_directory)
    if models:
        echo(f"Wrote {len(models)} engines to {output_directory}.")
    else:
        echo("There are no matched, labelled road sections to train on.")
    sources = read_provenance([features_directory], "features")
    return Provenance.from_inputs(settings=[settings], sources=sources)


def evaluate_engines(
    features_directory: FeaturesDirectory,
    models_directory: Annotated[
        Path, Option("--models", help="Directory written by `drivescape train`.")
    ],
    output_directory: OutputDirectory,
    maps_directory: Annotated[
        Path | None,
        Option("--maps", help="Directory with a map for each region, for the report's base map."),
    ] = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Evaluate the trained engines on the test set, and write the metrics and a report.

    Example: drivescape evaluate data/features --models data/models --out data/reports
    """
    settings = ReportSettings.load(params_file)
    dataset = Dataset.from_directory(features_directory)
    evaluation = Evaluation.from_models(dataset, load_models(dataset, models_directory))
    report_path = output_directory / "index.html"
    build_evaluation_page(evaluation, maps_directory, settings).save(report_path)
    write_plot_data(evaluation, output_directory / "plots")
    evaluation.write_results(output_directory)
    for name, scores in evaluation.scorecards.items():
        echo(f"{name:<22} macro F1 {scores.macro.f1:.3f}   overall F1 {scores.overall.f1:.3f}")
    echo(f"The report is {report_path}")
    sources = read_provenance([models_directory], "train")
    return Provenance.from_inputs(settings=[settings], sources=sources)


def check_map_coverage(samples: pa.Table, label_path: Path, map_path: Path) -> None:
    """Raise DrivescapeError if every row of `samples` has the status `off_map`."""
    if set(samples["status"].to_pylist()) == {"off_map"}:
        raise DrivescapeError(
            f"All road sections of {label_path} are outside {map_path}. Use a map that covers them."
        )


def _print_match_statuses(samples: pa.Table) -> None:
    rows = samples.select(["sample_id", "status"]).to_pylist()
    unmatched_rows = [row for row in rows if row["status"] != "matched"]
    for row in unmatched_rows:
        echo(f"Not matched: {row['sample_id']} ({row['status']})", err=True)
    echo(f"{len(rows) - len(unmatched_rows)} of {len(rows)} road sections matched")
