"""The `fit` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from drivescape.cli.options import LabelColumns, OutputDirectory, ParamsFile
from drivescape.cli.params import read_regions
from drivescape.core.errors import DrivescapeError
lazy from drivescape.matching.settings import MatchSettings
lazy from drivescape.roads.osm.extracts import ExtractSettings, load_catalogue
lazy from drivescape.roads.road_map import MAP_FORMAT
lazy from drivescape.storage.files import write_json
lazy from drivescape.storage.manifests import read_provenance
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.zones.experiments.dataset import Dataset
lazy from drivescape.zones.labels import read_labels
lazy from drivescape.zones.model import ZoneModel
lazy from drivescape.zones.training.custom_model import (
    LabelFiles,
    compute_held_out_scores,
    find_associated_subtypes,
)
lazy from drivescape.zones.training.fitting import fit_model
lazy from drivescape.zones.training.priors import load_priors
lazy from drivescape.zones.training.samples import SampleSettings
lazy from drivescape.zones.training.splits import assign_block_folds, assign_region_folds
lazy from drivescape.zones.training.training_set import ZoneTrainingSet

_BLOCK_FOLD_COUNT = 5
_MAX_PRINTED_SUBTYPES = 5


def fit_zone_model(
    source_path: Annotated[
        Path,
        Argument(
            metavar="source",
            help="Label file, directory of label files, or directory written by "
            "`drivescape features`.",
        ),
    ],
    output_directory: OutputDirectory,
    map_path: Annotated[
        Path | None, Option("--map", help="Map directory or OSM file that covers the labels.")
    ] = None,
    maps_directory: Annotated[
        Path | None,
        Option(
            "--maps",
            help="Directory with a map for each region in --params. An alternative to --map.",
        ),
    ] = None,
    label_columns: LabelColumns = None,
    base_name: Annotated[
        str | None,
        Option(
            "--extend",
            help="Model to extend: a model directory, 'pretrained' or 'none'. "
            "Default: 'pretrained' with --map or --maps, otherwise 'none'.",
        ),
    ] = None,
    cross_validate: Annotated[
        bool, Option("--cross-validate", help="Print leave-one-region-out F1 scores.")
    ] = False,
    params_file: ParamsFile = None,
) -> Provenance:
    """Fit a zone model on your labels, keeping the pretrained zones, and print held-out scores.

    Example: drivescape fit schools.csv --map maps/city --out my-model
    """
    has_map = bool(map_path or maps_directory)
    if source_path.is_file() and not has_map:
        raise DrivescapeError(
            f"The label file {source_path} requires a map. Add --map with one that covers its "
            "road sections."
        )
    base_name = base_name or ("pretrained" if has_map else "none")
    if base_name != "none" and cross_validate:
        raise DrivescapeError(
            f"--cross-validate requires --extend none, got '{base_name}'. That model may have been "
            "trained on the held-out regions, so their scores would not be test scores."
        )
    pretrained_model = ZoneModel.pretrained()
    base_model = None
    if base_name != "none":
        base_model = pretrained_model if base_name == "pretrained" else ZoneModel.load(base_name)

    if has_map:
        label_files = _find_label_files(
            source_path, map_path, maps_directory, label_columns, params_file
        )
        settings = MatchSettings.load_if_present(params_file)
        training_set, label_digests, map_records = label_files.build_training_set(
            base_model, settings
        )
        provenance = Provenance.from_inputs(map_records, settings=[settings])
    else:
        dataset = Dataset.from_directory(source_path)
        training_set = dataset.training_set if len(dataset.labels) else None
        label_digests = base_model.label_digests if base_model else ()
        provenance = Provenance(sources=read_provenance([source_path], "features"))

    if training_set:
        model = replace(fit_model(training_set, base_model), label_digests=label_digests)
        section_count = (~training_set.is_random).sum()
        echo(f"Fitted {', '.join(training_set.labels)} on {section_count} road sections.")
        scores = _report_held_out_scores(training_set, base_model, by_region=cross_validate)
    else:
        model = base_model or pretrained_model
        scores = {}
        origin = "the pretrained model" if model is pretrained_model else f"the model {base_name}"
        echo(
            f"{source_path} has no labels to add to {origin}, so {output_directory} is a copy of "
            "that model."
        )
    _warn_of_missing_zones(model, pretrained_model)
    model.save(output_directory)
    write_json(output_directory / "held_out.json", scores)
    echo(
        f"Wrote {output_directory}, with {', '.join(model.labels)}. "
        f"Use it with --model {output_directory}"
    )
    model_records = {"base_model": base_model.record} if base_model else {}
    return provenance.model_copy(update={"models": model_records})


def _find_label_files(
    source_path: Path,
    map_path: Path | None,
    maps_directory: Path | None,
    label_columns: list[str] | None,
    params_file: Path | None,
) -> LabelFiles:
    """Return the label files at `source_path`, with the maps to match them to.

    With `maps_directory`, a row that no listed region covers is an error.
    """
    settings = SampleSettings.load_if_present(params_file, label_columns=label_columns)
    map_paths = {}
    if maps_directory:
        map_paths = {name: maps_directory / name for name in read_regions(params_file)}
    if map_path:
        map_paths[map_path.resolve().name.partition(".")[0]] = map_path
    if source_path.is_dir():
        region_names = [*load_catalogue(), *ExtractSettings.load_if_present(params_file).catalogue]
        label_files = LabelFiles.from_directory(
            source_path, map_paths, region_names, settings.label_columns
        )
    else:
        labels = read_labels(source_path, settings.label_columns)
        label_files = LabelFiles({source_path: labels}, {}, map_paths)
    if not maps_directory:
        return label_files
    built_maps = {
        manifest.parent.relative_to(maps_directory).as_posix(): manifest.parent
        for manifest in sorted(maps_directory.rglob(MAP_FORMAT.file))
    }
    unlisted_maps = {name: path for name, path in built_maps.items() if name not in map_paths}
    return label_files._replace(requires_coverage=True, unlisted_maps=unlisted_maps)


def _report_held_out_scores(
    training_set: ZoneTrainingSet, base_model: ZoneModel | None, *, by_region: bool
) -> dict[str, dict[str, float]]:
    """Print and return cross-validated scores by label.

    With `by_region`, every label is scored with one fold per region. Otherwise only the new labels
    are scored, with folds of spatial blocks.
    """
    existing_labels = {*load_priors().labels, *(base_model.labels if base_model else ())}
    new_labels = {
        name: values for name, values in training_set.labels.items() if name not in existing_labels
    }
    if by_region:
        scored_set = training_set
        folds = assign_region_folds(training_set)
    else:
        scored_set = replace(training_set, labels=new_labels)
        folds = assign_block_folds(training_set.lines, _BLOCK_FOLD_COUNT)
    scores_by_label = (
        compute_held_out_scores(scored_set, folds, base_model) if scored_set.labels else {}
    )
    for name in scored_set.labels:
        if scores := scores_by_label.get(name):
            echo(
                f"{name:<22} held-out F1 {scores.f1:.3f}, precision {scores.precision:.3f}, "
                f"recall {scores.recall:.3f}"
            )
        else:
            echo(f"{name:<22} no positives")
    if by_region and scores_by_label:
        macro_f1 = sum(scores.f1 for scores in scores_by_label.values()) / len(scores_by_label)
        echo(f"{'macro':<22} held-out F1 {macro_f1:.3f}")
    for name in new_labels:
        _print_associated_subtypes(training_set, name)
    return {name: scores._asdict() for name, scores in scores_by_label.items()}


def _print_associated_subtypes(training_set: ZoneTrainingSet, label: str) -> None:
    """Print the POI subtypes that predict `label`, or a warning if there are none."""
    if subtypes := find_associated_subtypes(training_set, label):
        echo(f"{label} is associated with: {', '.join(subtypes[:_MAX_PRINTED_SUBTYPES])}")
    else:
        echo(
            f"Warning: no POI category is associated with {label}, so the model is unlikely to "
            "generalise to the rest of the map. Label more positive and negative road sections. If "
            "the map lacks the relevant POIs, add them with --places or the taxonomy, or use a "
            "geofence.",
            err=True,
        )


def _warn_of_missing_zones(model: ZoneModel, pretrained_model: ZoneModel) -> None:
    if missing_labels := [name for name in pretrained_model.labels if name not in model.labels]:
        echo(
            f"This model lacks {', '.join(missing_labels)}. Use --extend pretrained to keep them.",
            err=True,
        )
