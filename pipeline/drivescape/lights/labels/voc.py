"""Reader of Pascal VOC label files."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from pathlib import Path

from drivescape.lights.labels.class_names import ClassResolver
from drivescape.lights.labels.parsing import (
    ImageResolver,
    LabelledBox,
    has_patterns,
    make_box,
    make_example,
    parse_image_size,
    parse_number,
    read_text,
    report_missing_images,
    translate_parse_errors,
)
from drivescape.lights.records import Example, WarningHandler

_COORDINATE_PATHS = ("bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")


def is_voc_file(file: Path) -> bool:
    """Return whether `file` is XML with Pascal VOC's root element."""
    return file.suffix.lower() == ".xml" and has_patterns(file, r"<annotation[\s>]")


def read_voc(
    files: Sequence[Path], resolver: ImageResolver, classes: ClassResolver, warn: WarningHandler
) -> Iterator[Example]:
    """Yield an example for each Pascal VOC file in `files`.

    Its image is the one with the file's stem, or otherwise the one in its `filename` element.
    """
    voc_files = list(filter(is_voc_file, files))
    missing_names = []
    for file in voc_files:
        with translate_parse_errors(file, "Pascal VOC"):
            root = ET.fromstring(read_text(file).lstrip())
            boxes = [_parse_object(element, classes) for element in root.findall("object")]
            image_size = parse_image_size(root.findtext("size/width"), root.findtext("size/height"))
        image_name = root.findtext("filename", "").strip()
        if image := resolver.find_image(file.name, file) or resolver.find_image(image_name, file):
            yield make_example(image, boxes, image_size)
        else:
            missing_names.append(image_name or file.stem)
    if voc_files:
        report_missing_images(voc_files[0].parent, missing_names, len(voc_files), warn)


def _parse_object(element: ET.Element, classes: ClassResolver) -> LabelledBox:
    light_class = classes.classify_box(
        _get_required_text(element, "name"),
        attributes=[value.text for value in element.findall("attributes/attribute/value")],
        is_flagged=element.findtext("difficult", "").strip() == "1",
    )
    coordinates = (parse_number(_get_required_text(element, path)) for path in _COORDINATE_PATHS)
    return make_box(*coordinates), light_class


def _get_required_text(element: ET.Element, path: str) -> str:
    """Return the text of the descendant at `path`. Raise KeyError if it is missing or empty."""
    if not (text := element.findtext(path, "").strip()):
        raise KeyError(path)
    return text
