"""Discovery of the labelled images in a directory, in any supported label format."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from drivescape.core.errors import DrivescapeError
from drivescape.lights.labels.class_names import ClassResolver, parse_class_name
from drivescape.lights.labels.coco import is_coco_file, read_coco
from drivescape.lights.labels.lisa import is_lisa_file, read_lisa
from drivescape.lights.labels.parsing import ImageResolver, to_absolute_path
from drivescape.lights.labels.voc import is_voc_file, read_voc
from drivescape.lights.labels.yolo import is_yolo_file, read_yolo
from drivescape.lights.media import IMAGE_SUFFIXES, list_files
from drivescape.lights.records import Example, WarningHandler

# In descending order of precedence.
_LABEL_FORMATS = (
    ("COCO", is_coco_file, read_coco),
    ("Pascal VOC", is_voc_file, read_voc),
    ("YOLO", is_yolo_file, read_yolo),
)


def read_examples(
    sources: Sequence[Path], warn: WarningHandler, class_states: Mapping[str, str] | None = None
) -> list[Example]:
    """Return the labelled images of `sources`, without decoding them.

    Each source is a label file, or a directory that is searched for label files and crops.
    `class_states` maps class names that do not identify a state to the name of a state.
    """
    examples: list[Example] = []
    for source in sources:
        classes = ClassResolver(class_states or {})
        source_examples = _read_source(source, classes, warn)
        if not source_examples:
            raise DrivescapeError(
                f"{source} contains no labelled images. Pass a directory of frames with labels in "
                "YOLO, Pascal VOC, COCO or LISA (frameAnnotationsBOX.csv) format, or of crops in "
                "subdirectories named go, stop and warning (or green, red and yellow)."
            )
        _report_excluded_boxes(source, classes, source_examples, warn)
        examples += source_examples
    return list(_deduplicate_examples(examples, warn).values())


def _report_excluded_boxes(
    source: Path, classes: ClassResolver, examples: Sequence[Example], warn: WarningHandler
) -> None:
    """Warn about boxes without a state. Raise DrivescapeError if unknown classes exclude all."""

    def format_counts(counts: Counter[str]) -> str:
        class_counts = ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))
        return f"{source}: excluded {counts.total()} box(es) ({class_counts})"

    if classes.stateless_counts:
        message = (
            f"{format_counts(classes.stateless_counts)} whose class name has no state. "
            "To use a class, add --class NAME=go, stop or warning."
        )
        if not any(len(example.states) for example in examples):
            raise DrivescapeError(message)
        warn(message)
    if classes.user_excluded_counts:
        warn(f"{format_counts(classes.user_excluded_counts)} to which --class assigns no state.")
    if classes.flagged_count:
        warn(f"{source}: excluded {classes.flagged_count} box(es) marked difficult or iscrowd.")


def _deduplicate_examples(examples: Iterable[Example], warn: WarningHandler) -> dict[Path, Example]:
    """Return the last example of each image by resolved path, and warn about replaced labels."""
    examples_by_path: dict[Path, Example] = {}
    replaced_examples = []
    for example in examples:
        path = example.path.resolve()
        previous = examples_by_path.get(path, example)
        if len(previous.states) and not (
            np.array_equal(previous.boxes, example.boxes)
            and np.array_equal(previous.states, example.states)
        ):
            replaced_examples.append(previous)
        examples_by_path[path] = example
    if replaced_examples:
        box_count = sum(len(example.states) for example in replaced_examples)
        warn(
            f"Excluded {box_count} box(es) of images that another label file also describes, "
            f"such as {replaced_examples[0].path}."
        )
    return examples_by_path


def _read_source(source: Path, classes: ClassResolver, warn: WarningHandler) -> list[Example]:
    """Return the examples of one label file or directory.

    If an image has labels in several formats, the precedence is LISA, COCO, VOC, YOLO, crop.
    """
    if source.is_file() and source.suffix.lower() not in (".json", ".yaml", ".yml"):
        return list(read_lisa(source, _select_images(list_files(source.parent)), classes, warn))
    directory = source.parent if source.is_file() else source
    files = list_files(directory) + _list_companion_files(directory)
    images = _select_images(files)
    if source.is_file() and source.suffix.lower() == ".json":
        return list(read_coco([source], ImageResolver(images), classes, warn))

    examples: list[Example] = []  # in ascending order of precedence
    for file in filter(is_lisa_file, files):
        clip_images = [image for image in images if image.is_relative_to(file.parent)]
        examples += read_lisa(file, clip_images or images, classes, warn)
    for format_name, has_format, read_labels in _LABEL_FORMATS:
        if len({example.path for example in examples}) < len(images):
            examples = [*read_labels(files, ImageResolver(images), classes, warn), *examples]
        elif file_count := sum(map(has_format, files)):
            warn(
                f"{source}: excluded {file_count} {format_name} file(s), "
                "as all images have other labels."
            )
    examples_by_path = _deduplicate_examples(examples, warn)
    for image in images:
        if crop := _make_crop_example(image):
            examples_by_path.setdefault(image.resolve(), crop)
    paths = (image.resolve() for image in images)
    return [examples_by_path[path] for path in paths if path in examples_by_path]


def _make_crop_example(image: Path) -> Example | None:
    """Return `image` as a crop if its directory is named after a state, otherwise None."""
    state, is_arrow = parse_class_name(to_absolute_path(image).parent.name)
    if state < 0:
        return None
    return Example(
        path=image,
        boxes=np.empty((0, 4)),
        states=np.array([state]),
        is_arrow=np.array([is_arrow]),
        is_crop=True,
    )


def _list_companion_files(directory: Path) -> list[Path]:
    """Return the labels or images of a data set that are stored outside `directory`.

    YOLO stores the labels of `images/val` in `labels/val`. COCO stores its labels in
    `annotations`, next to the image directories.
    """
    directory = to_absolute_path(directory)
    for root in (directory, directory.parent):
        if companion_name := {"images": "labels", "labels": "images"}.get(root.name):
            companion = root.with_name(companion_name) / directory.relative_to(root)
            return list_files(companion) if companion.is_dir() else []
    if directory.name.lower() == "annotations":
        images = _select_images(list_files(directory.parent))
        return [image for image in images if not image.is_relative_to(directory)]
    return []


def _select_images(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
