"""Train the pretrained traffic-light model, and measure the detector's accuracy and speed.

python benchmarks/lights.py pretrain STREET CROPS OUT
python benchmarks/lights.py cameras MODEL LABELS...  # MODEL may be 'pretrained'
python benchmarks/lights.py clips CLIP CLIP          # train on each LISA clip, test on the other
python benchmarks/lights.py crops TRAINING TEST
python benchmarks/lights.py speed MODEL FRAMES
"""

import sys
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import yaml

from drivescape.core.runtime import configure_allocators
from drivescape.lights.annotations import read_examples
from drivescape.lights.detection import detect_lights
from drivescape.lights.evaluation import evaluate_model, format_metrics
from drivescape.lights.labels.class_names import UNKNOWN, LightClass, parse_class_name
from drivescape.lights.labels.parsing import LabelledBox, make_example
from drivescape.lights.media import find_media
from drivescape.lights.model import LightModel
from drivescape.lights.records import Example, LightSettings
from drivescape.lights.training import pretrain_model, train_model

COLOURS_BY_INITIAL = {"r": "red", "y": "yellow", "g": "green"}


def load_model(name: str) -> LightModel:
    return LightModel.load_pretrained() if name == "pretrained" else LightModel.load(name)


def parse_box(*corner_and_size: str | float) -> np.ndarray:
    """Convert left, top, width and height to x1, y1, x2 and y2."""
    left, top, width, height = map(float, corner_and_size)
    return np.array([left, top, left + width, top + height])


def read_dlib_examples(file: Path) -> list[Example]:
    """Read labels in dlib's XML format, which the Czech data sets use."""

    def parse_label(element: ET.Element) -> LabelledBox:
        box = parse_box(*map(element.get, ("left", "top", "width", "height")))
        if element.get("ignore"):
            return box, LightClass(UNKNOWN)
        name = element.findtext("label", "light")
        return box, parse_class_name(COLOURS_BY_INITIAL.get(name, name))

    return [
        make_example(file.parent / image.attrib["file"], [*map(parse_label, image)])
        for image in ET.parse(file).iter("image")
    ]


def read_sloth_examples(file: Path) -> list[Example]:
    """Read labels in Sloth's YAML format, which the images of Udacity's test lot use."""

    def parse_label(label: dict) -> LabelledBox:
        box = parse_box(label["xmin"], label["ymin"], label["x_width"], label["y_height"])
        return box, parse_class_name(label["class"])

    return [
        make_example(file.parent / image["filename"], [*map(parse_label, image["annotations"])])
        for image in yaml.safe_load(file.read_text())
    ]


def read_source(source: str) -> list[Example]:
    """Read the examples of a dlib file, a Sloth file, or a source that `read_examples` accepts."""
    path = Path(source)
    read_file = {".xml": read_dlib_examples, ".yaml": read_sloth_examples}.get(path.suffix)
    return read_file(path) if read_file else read_examples([path], print, {"left": "goLeft"})


def print_accuracy(title: str, model: LightModel, *sources: str) -> None:
    examples = [example for source in sources for example in read_source(source)]
    metrics = evaluate_model(examples, model, LightSettings(), print)
    print(f"{title}, tested on {' '.join(sources)}\n{format_metrics(metrics)}")
    if "frames" in metrics:
        print(metrics["pictures"], metrics["frames"]["sdl"]["centre_in_box"], flush=True)


def print_held_out_accuracy(training_source: str, test_source: str) -> None:
    model = train_model(read_source(training_source), print)
    print_accuracy(f"Trained on {training_source}", model, test_source)


def benchmark_speed(model_name: str, frame_directory: str) -> None:
    """Print the frame rate from image files to the result table, including decoding."""
    model = load_model(model_name)
    media = find_media([Path(frame_directory)])
    detect_lights(media[:2], model, LightSettings(), print)  # loads the kernels
    for _ in range(3):
        wall_start_s = time.perf_counter()
        cpu_start_s = time.process_time()
        _, frame_count = detect_lights(media, model, LightSettings(track=True), print)
        wall_s = time.perf_counter() - wall_start_s
        cpu_s = time.process_time() - cpu_start_s
        print(f"{frame_count / wall_s:.0f} frames/s, {frame_count / cpu_s:.0f} per CPU-second")


if __name__ == "__main__":
    configure_allocators()
    match sys.argv[1:]:
        case ["pretrain", street_source, crop_source, output_directory]:
            training_examples = read_source(street_source) + read_source(crop_source)
            pretrain_model(training_examples, print).save(Path(output_directory))
        case ["cameras", model_name, *sources] if sources:
            print_accuracy(model_name, load_model(model_name), *sources)
        case ["clips", first_clip, second_clip]:
            print_held_out_accuracy(first_clip, second_clip)
            print_held_out_accuracy(second_clip, first_clip)
        case ["crops", training_source, test_source]:
            print_held_out_accuracy(training_source, test_source)
        case ["speed", model_name, frame_directory]:
            benchmark_speed(model_name, frame_directory)
        case _:
            sys.exit(__doc__)
