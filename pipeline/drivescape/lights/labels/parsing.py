"""Helpers that the label readers share: image look-up, value parsing and error translation."""

import os
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import numpy as np

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.core.text import transcode_to_utf8
from drivescape.lights.labels.class_names import UNKNOWN, LightClass
from drivescape.lights.records import MAX_COORDINATE_PX, Example, WarningHandler
from drivescape.tabular.compression import read_bytes

type LabelledBox = tuple[Floats, LightClass]

MAX_LABEL_FILE_BYTES = 1_000_000_000


class ImageResolver:
    """An index of image files by stem, to find the image that a label file refers to."""

    def __init__(self, images: Sequence[Path]) -> None:
        self.images = images
        self._images_by_stem: dict[str, list[Path]] = {}
        for image in images:
            self._images_by_stem.setdefault(image.stem.casefold(), []).append(image)

    def find_image(self, name: str, label_file: Path) -> Path | None:
        """Return the image with the same stem as `name`, or None.

        If there are several, the one whose path is most similar to `name` and `label_file` is
        returned. A tie raises DrivescapeError.
        """
        named_path = PureWindowsPath(name)
        candidates = self._images_by_stem.get(named_path.stem.casefold(), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        label_parts = {*label_file.absolute().parent.parts, *re.split(r"[\W_]", label_file.stem)}

        def score_similarity(image: Path) -> tuple[int, bool, int]:
            parts = set(image.absolute().parts)
            is_sibling = image.parent == label_file.parent
            return len(parts & {*named_path.parts}), is_sibling, len(parts & label_parts)

        runner_up, best = sorted(candidates, key=score_similarity)[-2:]
        if score_similarity(runner_up) == score_similarity(best):
            raise DrivescapeError(
                f"{label_file} matches both {runner_up} and {best}. "
                "Pass a directory that contains only one of them."
            )
        return best


def make_example(
    image: Path,
    labelled_boxes: Sequence[LabelledBox],
    image_size: tuple[float, float] | None = None,
) -> Example:
    """Return the example for `image`, without the boxes whose state is `OTHER`."""
    boxes = np.array([box for box, _ in labelled_boxes], float).reshape(-1, 4)
    classes = np.array([light_class for _, light_class in labelled_boxes], np.intp)
    states, arrow_flags = classes.reshape(-1, 2).T
    has_state = states >= 0
    return Example(
        path=image,
        boxes=boxes[has_state],
        states=states[has_state],
        is_arrow=arrow_flags[has_state] > 0,
        ignored_boxes=boxes[states == UNKNOWN],
        image_size=image_size,
    )


def to_absolute_path(path: Path) -> Path:
    """Return `path` as an absolute path without `..`. Symbolic links are not resolved."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def read_text(file: Path) -> str:
    """Return the content of a UTF-8 or UTF-16 `file`, without its byte-order mark."""
    return transcode_to_utf8(read_bytes(file, MAX_LABEL_FILE_BYTES)).decode("utf-8-sig")


def has_patterns(file: Path, *patterns: str) -> bool:
    """Return whether every regular expression in `patterns` matches in `file`.

    This distinguishes label files from a data set's other XML, JSON and YAML files.
    """
    try:
        text = read_text(file)
    except UnicodeError:
        # The patterns are ASCII. If they match, the reader reports the encoding as an error.
        text = read_bytes(file, MAX_LABEL_FILE_BYTES).decode("ascii", "replace")
    return all(re.search(pattern, text) for pattern in patterns)


@contextmanager
def translate_parse_errors(location: Path | str, format_name: str) -> Iterator[None]:
    """Convert a parsing exception to a DrivescapeError that names `location` and `format_name`."""
    prefix = f"{location} is not valid {format_name}"
    try:
        yield
    except KeyError as error:
        raise DrivescapeError(f"{prefix}: {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, ET.ParseError) as error:
        raise DrivescapeError(f"{prefix}: {error}.") from error


def parse_number(text: object) -> float:
    """Return `text` as a float. A decimal comma is accepted."""
    return float(str(text).replace(",", "."))


def make_box(*coordinates: float) -> Floats:
    """Return x1, y1, x2 and y2 as an array. Raise ValueError if the box is empty or unbounded."""
    box = np.array(coordinates)
    if not (np.abs(box) < MAX_COORDINATE_PX).all() or (box[2:] <= box[:2]).any():
        raise ValueError(
            f"a box must have a width and a height above 0, got the corners {box.tolist()}"
        )
    return box


def parse_image_size(width: object, height: object) -> tuple[float, float] | None:
    """Return `width` and `height`, or None if a tool wrote 0 or nothing for an unknown size."""
    size = parse_number(width or 0), parse_number(height or 0)
    return size if min(size) > 1 else None


def report_missing_images(
    location: Path, missing_names: list[str], image_count: int, warn: WarningHandler
) -> None:
    """Warn if any of the `image_count` images that are labelled in `location` do not exist."""
    if missing_names:
        warn(
            f"{location}: {len(missing_names)} of {image_count} frames are missing, "
            f"such as {missing_names[0]}."
        )
