"""Reader of COCO label files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from drivescape.lights.labels.class_names import ClassResolver
from drivescape.lights.labels.parsing import (
    MAX_LABEL_FILE_BYTES,
    ImageResolver,
    LabelledBox,
    has_patterns,
    make_box,
    make_example,
    parse_image_size,
    report_missing_images,
    translate_parse_errors,
)
from drivescape.lights.records import Example, WarningHandler
from drivescape.tabular.json_text import read_json


def is_coco_file(file: Path) -> bool:
    """Return whether `file` is JSON with COCO's keys."""
    return file.suffix.lower() == ".json" and has_patterns(file, '"images"', '"annotations"')


def read_coco(
    files: Sequence[Path], resolver: ImageResolver, classes: ClassResolver, warn: WarningHandler
) -> Iterator[Example]:
    """Yield every image that a COCO file in `files` lists, with or without boxes."""
    for file in filter(is_coco_file, files):
        content = read_json(file, MAX_LABEL_FILE_BYTES)[0]
        with translate_parse_errors(file, "COCO"):
            names_by_id = {str(entry["id"]): str(entry["name"]) for entry in content["categories"]}
            entries = content["images"]
            boxes_by_id: dict[str, list[LabelledBox]] = {str(entry["id"]): [] for entry in entries}
            images = [(entry, resolver.find_image(entry["file_name"], file)) for entry in entries]
            annotations = list(content["annotations"])
        for number, annotation in enumerate(annotations, 1):
            with translate_parse_errors(f"{file}, annotation {number},", "COCO"):
                labelled_box = _parse_annotation(annotation, names_by_id, classes)
                boxes_by_id[str(annotation["image_id"])].append(labelled_box)
        missing_names = [entry["file_name"] for entry, image in images if not image]
        report_missing_images(file, missing_names, len(images), warn)
        for entry, image in images:
            if image:
                with translate_parse_errors(file, "COCO"):
                    image_size = parse_image_size(entry.get("width"), entry.get("height"))
                yield make_example(image, boxes_by_id[str(entry["id"])], image_size)


def _parse_annotation(
    annotation: dict[str, Any], names_by_id: dict[str, str], classes: ClassResolver
) -> LabelledBox:
    left, top, width, height = map(float, annotation["bbox"])
    attributes = (annotation.get("attributes") or {}).values()
    name = names_by_id[str(annotation["category_id"])]
    light_class = classes.classify_box(name, attributes, is_flagged=bool(annotation.get("iscrowd")))
    return make_box(left, top, left + width, top + height), light_class
