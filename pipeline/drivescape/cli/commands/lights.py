"""The `lights` command group: `train`, `detect` and `evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from drivescape.cli.options import OutputDirectory, ParamsFile, SkippedInputError
from drivescape.core.errors import DrivescapeError, require_extra
from drivescape.core.progress import report_progress
lazy from drivescape.lights.annotations import read_examples
lazy from drivescape.lights.model import LightModel
lazy from drivescape.lights.records import Example, LightSettings
lazy from drivescape.storage.exports import export_table
lazy from drivescape.storage.files import write_json
lazy from drivescape.storage.provenance import Provenance

lights_app = Typer(
    no_args_is_help=True,
    help="""Recognise traffic lights in images and video.

    Example: drivescape lights detect drive.mp4 --out lights.csv
    """,
)

DatasetPaths = Annotated[
    list[Path],
    Argument(
        help="Directories with YOLO, Pascal VOC, COCO or LISA labels, "
        "or with crops in go/, stop/ and warning/."
    ),
]
ClassStates = Annotated[
    list[str] | None,
    Option(
        "--class",
        metavar="NAME=STATE",
        help="Light state of a class whose name does not indicate one. Repeatable.",
    ),
]
LightModelPath = Annotated[
    Path | None,
    Option(
        "--model",
        help="Model directory written by `drivescape lights train`. Default: the pretrained model.",
    ),
]
MinScore = Annotated[
    float | None, Option("--min-score", help="Minimum detection score. Default: 0.5.")
]
HorizonFraction = Annotated[
    float | None,
    Option(
        "--horizon",
        help="Fraction of the image height to search, from the top. Default: as in training.",
    ),
]


@lights_app.command("train")
def train_light_model(
    data: DatasetPaths,
    output_directory: OutputDirectory,
    base_name: Annotated[
        str | None,
        Option(
            "--extend",
            help="Model to extend, keeping its colours and states: a directory or 'pretrained'.",
        ),
    ] = None,
    class_states: ClassStates = None,
) -> Provenance:
    """Train the colour model, the housing model and the verifier on labelled images.

    Example: drivescape lights train dayClip6 --extend pretrained --out light-model
    """
    with require_extra("lights"):
        from drivescape.lights import training

    base_model = None
    if base_name:
        base_model = _load_model(None if base_name == "pretrained" else Path(base_name))
    with report_progress("Training"):
        examples = _read_dataset(data, class_states)
        model = training.train_model(examples, _print_warning, base_model)
    model.save(output_directory)
    echo(f"A model with {len(model.colours.states)} colour subspaces written to {output_directory}")
    model_records = {"light_model": model.record}
    if base_model:
        model_records["base_model"] = base_model.record
    provenance = Provenance.from_inputs(models=model_records)
    return provenance.with_settings("lights", classes=class_states)


@lights_app.command("detect")
def run_light_detection(
    images: Annotated[list[Path], Argument(help="Images, videos, or directories of them.")],
    output_file: Annotated[
        Path, Option("--out", dir_okay=False, help="Output file: .parquet or .csv.")
    ],
    model_path: LightModelPath = None,
    drawing_directory: Annotated[
        Path | None,
        Option(
            "--draw", file_okay=False, help="Directory for copies of the input with boxes drawn."
        ),
    ] = None,
    track: Annotated[
        bool | None,
        Option(
            "--track/--no-track",
            help="Treat a directory's images as consecutive frames, and track lights across them. "
            "Default: video only.",
        ),
    ] = None,
    min_score: MinScore = None,
    horizon: HorizonFraction = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Detect traffic lights, and write each one's box and state. Unreadable files are skipped.

    Example: drivescape lights detect drive.mp4 --out lights.csv --draw drawn
    """
    with require_extra("lights"):
        from drivescape.lights import detection
        from drivescape.lights.media import find_media

    settings = LightSettings.load(params_file, min_score=min_score, horizon=horizon, track=track)
    if output_file.suffix.lower() not in (".parquet", ".csv"):
        raise DrivescapeError(f"--out must end in .parquet or .csv, got {output_file}.")
    model = _load_model(model_path, settings.horizon)
    read_errors: list[str] = []

    def report_read_error(message: str) -> None:
        read_errors.append(message)
        _print_warning(message)

    detections, image_count = detection.detect_lights(
        find_media(images), model, settings, report_read_error, drawing_directory
    )
    export_table(detections, output_file)
    echo(f"{len(detections)} lights in {image_count} images written to {output_file}")
    provenance = Provenance.from_inputs([], {"light_model": model.record}, [settings])
    if read_errors:
        raise SkippedInputError(
            "Some images could not be read. See the warnings above.", provenance
        )
    return provenance


@lights_app.command("evaluate")
def evaluate_light_model(
    data: DatasetPaths,
    model_path: LightModelPath = None,
    output_directory: Annotated[
        Path | None, Option("--out", file_okay=False, help="Output directory for metrics.json.")
    ] = None,
    class_states: ClassStates = None,
    min_score: MinScore = None,
    horizon: HorizonFraction = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Evaluate a model and a fixed-HSV baseline on labelled images from a held-out clip.

    Example: drivescape lights evaluate dayClip9 --model light-model --out light-scores
    """
    with require_extra("lights"):
        from drivescape.lights import evaluation

    settings = LightSettings.load(params_file, min_score=min_score, horizon=horizon)
    model = _load_model(model_path, settings.horizon)
    with report_progress("Scoring"):
        examples = _read_dataset(data, class_states)
        metrics = evaluation.evaluate_model(examples, model, settings, _print_warning)
    if output_directory:
        write_json(output_directory / "metrics.json", metrics)
    echo(evaluation.format_metrics(metrics))
    provenance = Provenance.from_inputs([], {"light_model": model.record}, [settings])
    return provenance.with_settings("lights", classes=class_states)


def _print_warning(message: str) -> None:
    echo(f"Warning: {message}", err=True)


def _load_model(model_path: Path | None, horizon: float | None = None) -> LightModel:
    """Load the model at `model_path`, or the pretrained model. `horizon` overrides the model's."""
    model = LightModel.load(model_path) if model_path else LightModel.load_pretrained()
    return replace(model, horizon=horizon or model.horizon)


def _read_dataset(directories: list[Path], class_states: list[str] | None) -> list[Example]:
    """Read the labelled images in `directories`. `class_states` are `NAME=STATE` strings."""
    assignments = (assignment.rpartition("=") for assignment in class_states or [])
    states_by_class = {name: state for name, _, state in assignments}
    return read_examples(directories, _print_warning, states_by_class)
