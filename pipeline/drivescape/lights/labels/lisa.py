"""Reader of the LISA Traffic Light Dataset's frameAnnotationsBOX.csv."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np

from drivescape.core.arrays import Floats
from drivescape.lights.labels.class_names import OTHER, ClassResolver, LightClass
from drivescape.lights.labels.parsing import make_example, report_missing_images
from drivescape.lights.records import (
    MAX_COORDINATE_PX,
    Example,
    WarningHandler,
    compute_box_sizes,
)
from drivescape.tabular.delimited import read_delimited_table
from drivescape.tabular.source_table import (
    SourceTable,
    list_column_name_keys,
    normalise_column_name,
)

_FILE_COLUMN = "Filename"
_TAG_COLUMN = "Annotation tag"
_COORDINATE_COLUMNS = [
    f"{corner} corner {axis}" for corner in ("Upper left", "Lower right") for axis in "XY"
]


def is_lisa_file(file: Path) -> bool:
    """Return whether `file` has the name of LISA's box labels, in any letter case."""
    return file.name.lower() == "frameannotationsbox.csv"


def read_lisa(
    path: Path, images: list[Path], classes: ClassResolver, warn: WarningHandler
) -> Iterator[Example]:
    """Yield an example for each frame of the clip that the CSV file `path` labels.

    Rows are matched to `images` by base name. Other images in the same directory have no lights.
    """
    table = read_delimited_table(
        path, _is_header, f"the columns '{_FILE_COLUMN}' and '{_TAG_COLUMN}'"
    )
    file_column = table.find_column(_FILE_COLUMN)
    tag_column = table.find_column(_TAG_COLUMN)
    file_names = table.parse_text(file_column)
    table.check_cells(file_names.is_null(), file_column, "must name a frame.")
    light_classes = _parse_tags(table, tag_column, classes)
    boxes = _parse_boxes(table)

    rows_by_name: dict[str, list[int]] = {}
    for row, name in enumerate(file_names.to_pylist()):
        rows_by_name.setdefault(PureWindowsPath(name).name.casefold(), []).append(row)
    frames = _select_frames(path, images, set(rows_by_name))
    missing_names = sorted(set(rows_by_name) - {frame.name.casefold() for frame in frames})
    report_missing_images(path, missing_names, len(rows_by_name), warn)
    if unlabelled := [frame for frame in frames if frame.name.casefold() not in rows_by_name]:
        warn(
            f"{path}: {len(unlabelled)} of {len(frames)} images, such as {unlabelled[0].name}, "
            "have no row and count as having no lights. Remove any that were never labelled."
        )
    for frame in frames:
        rows = rows_by_name.get(frame.name.casefold(), [])
        yield make_example(frame, [(boxes[row], light_classes[row]) for row in rows])


def _is_header(cells: list[str]) -> bool:
    keys = {key for cell in cells for key in list_column_name_keys(cell)}
    return {normalise_column_name(_FILE_COLUMN), normalise_column_name(_TAG_COLUMN)} <= keys


def _parse_tags(table: SourceTable, column: str, classes: ClassResolver) -> list[LightClass]:
    """Return the class of each row. Raise DrivescapeError for a tag that is not a light."""
    tags = [tag or "" for tag in table.parse_text(column).to_pylist()]
    light_classes = [classes.classify_box(tag) for tag in tags]
    is_invalid = [
        light_class.state == OTHER and not classes.has_override(tag)
        for light_class, tag in zip(light_classes, tags, strict=True)
    ]
    table.check_cells(
        np.array(is_invalid, bool),
        column,
        "is not go, stop or warning, with or without Left, Right or Forward.",
    )
    return light_classes


def _parse_boxes(table: SourceTable) -> Floats:
    """Return the box of each row. Raise DrivescapeError for an invalid coordinate."""
    columns = [table.find_column(name) for name in _COORDINATE_COLUMNS]
    boxes = np.column_stack([table.parse_numbers(column) for column in columns])
    for column, values in zip(columns, boxes.T, strict=True):
        is_invalid = ~(np.abs(values) < MAX_COORDINATE_PX)
        table.check_cells(is_invalid, column, "must be a position in pixels.")
    for column, sizes in zip(columns[2:], compute_box_sizes(boxes).T, strict=True):
        table.check_cells(sizes <= 0, column, "must be greater than the upper left corner's.")
    return boxes


def _select_frames(path: Path, images: list[Path], frame_names: set[str]) -> list[Path]:
    """Return the images of the directory that contains the most `frame_names`.

    LISA has copies of some frames in sample directories, so a name can occur in several.
    """
    images_by_directory: dict[Path, list[Path]] = {}
    for image in images:
        images_by_directory.setdefault(image.parent, []).append(image)
    if not frame_names:
        return images_by_directory.get(path.parent / "frames", [])

    def count_matches(directory: Path) -> int:
        return sum(image.name.casefold() in frame_names for image in images_by_directory[directory])

    best = max(
        images_by_directory,
        key=lambda directory: (count_matches(directory), path.parent.name in directory.parts),
        default=None,
    )
    return images_by_directory[best] if best is not None and count_matches(best) else []
