"""Reader of YOLO label files, with boxes or polygons."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from drivescape.core.settings import read_yaml
from drivescape.lights.labels.class_names import ClassResolver
from drivescape.lights.labels.parsing import (
    ImageResolver,
    LabelledBox,
    has_patterns,
    make_box,
    make_example,
    parse_number,
    read_text,
    to_absolute_path,
    translate_parse_errors,
)
from drivescape.lights.records import NORMALISED_IMAGE_SIZE, Example, WarningHandler

_CLASS_LIST_PATTERNS = ("classes.txt", "labels.txt", "*.names", "*.labels")
_MAX_PARENT_LEVELS = 3  # searched for a class list
_MAX_NORMALISED_COORDINATE = 1.5  # a box may extend past the image, but must not be in pixels


def is_yolo_file(file: Path) -> bool:
    """Return whether `file` is text with a line of a class number and at least four numbers."""
    return file.suffix.lower() == ".txt" and has_patterns(file, r"(?m)^\s*\d+([ \t]+[-\d.,e]+){4}")


def read_yolo(
    files: Sequence[Path], resolver: ImageResolver, classes: ClassResolver, warn: WarningHandler
) -> Iterator[Example]:
    """Yield an example for each text file in `files` that has the stem of an image.

    As in YOLO, an image without a label file has no lights if others in its directory have one.
    """
    get_class_names = cache(_read_class_names)
    examples = []
    orphan_files = []
    for file in files:
        if file.suffix.lower() == ".txt" and (image := resolver.find_image(file.name, file)):
            boxes = _read_boxes(file, get_class_names(to_absolute_path(file).parent), classes)
            examples.append(make_example(image, boxes, NORMALISED_IMAGE_SIZE))
        elif is_yolo_file(file):
            orphan_files.append(file)
    if orphan_files:
        warn(f"Excluded {len(orphan_files)} YOLO file(s) with no image, such as {orphan_files[0]}.")
    labelled_images = {example.path for example in examples}
    directories = {image.parent for image in labelled_images}
    unlabelled_images = [
        image
        for image in resolver.images
        if image.parent in directories and image not in labelled_images
    ]
    if unlabelled_images:
        warn(
            f"{len(unlabelled_images)} images, such as {unlabelled_images[0]}, have no YOLO file "
            "and count as having no lights."
        )
    yield from examples
    yield from (make_example(image, []) for image in unlabelled_images)


def _read_boxes(
    file: Path, names_by_id: dict[str, str], classes: ClassResolver
) -> list[LabelledBox]:
    with translate_parse_errors(file, "YOLO"):
        lines = read_text(file).splitlines()
    boxes = []
    for line_number, line in enumerate(lines, 1):
        if line.strip():
            with translate_parse_errors(f"{file}, line {line_number},", "YOLO"):
                boxes.append(_parse_line(line, names_by_id, classes))
    return boxes


def _parse_line(line: str, names_by_id: dict[str, str], classes: ClassResolver) -> LabelledBox:
    """Return the normalised box and class on `line`. A polygon gives its bounding box."""
    class_field, *fields = line.split()
    values = np.array([parse_number(field) for field in fields])
    if len(values) in (4, 5):  # the fifth value is a confidence or a track id
        centre, size = values[:4].reshape(2, 2)
        corners = np.array([centre - size / 2, centre + size / 2])
    elif len(values) >= 6 and len(values) % 2 == 0:
        polygon = values.reshape(-1, 2)
        corners = np.array([polygon.min(axis=0), polygon.max(axis=0)])
    else:
        raise ValueError(
            "the class must be followed by a box's centre and size or by a polygon, "
            f"got {len(values)} value(s)"
        )
    if corners.max() > _MAX_NORMALISED_COORDINATE:
        raise ValueError(
            f"coordinates must be fractions of the image size, from 0 to 1, got {corners.max():g}"
        )
    class_id = f"{parse_number(class_field):g}"
    name = class_id if classes.has_override(class_id) else names_by_id.get(class_id)
    if name is None:
        raise ValueError(
            f"class {class_id} has no name. Put data.yaml or classes.txt next to the labels, "
            f"or add --class {class_id}=go, stop or warning"
        )
    return make_box(*corners.ravel()), classes.classify_box(name)


def _read_class_names(label_directory: Path) -> dict[str, str]:
    """Return class names by id, from the nearest class list in or above `label_directory`."""
    for directory in (label_directory, *label_directory.parents[:_MAX_PARENT_LEVELS]):
        for file in sorted(directory.glob("[!.]*.y*ml"), key=lambda file: file.stem != "data"):
            if has_patterns(file, r"(^|[\r\n])names\s*:"):
                return _read_yaml_class_names(file)
        for pattern in _CLASS_LIST_PATTERNS:
            if list_file := min(directory.glob(pattern), default=None):
                with translate_parse_errors(list_file, "YOLO"):
                    names = filter(None, map(str.strip, read_text(list_file).splitlines()))
                return {str(class_id): name for class_id, name in enumerate(names)}
    return {}


def _read_yaml_class_names(file: Path) -> dict[str, str]:
    names = read_yaml(file)["names"]
    with translate_parse_errors(file, "YOLO"):
        items = names.items() if isinstance(names, dict) else enumerate(names)
        # YAML parses an unquoted `off` as false.
        return {str(class_id): "off" if name is False else str(name) for class_id, name in items}
