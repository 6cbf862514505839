"""Training of a model: the colour and housing models from the lit lamps, then the verifier."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from drivescape.core.arrays import Floats, Ints, concatenate_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.progress import track_progress
from drivescape.lights.colours import ColourModel, compute_colour_features, extract_lamp_patches
from drivescape.lights.media import hash_image, limit_library_threads, load_example_images
from drivescape.lights.model import HousingModel, LightModel
from drivescape.lights.records import STATES, Example, Lamps, Pixels, WarningHandler
from drivescape.lights.simulation.sampler import SceneSampler
from drivescape.lights.simulation.scenes import (
    Scene,
    augment_scene,
    make_negative_scene,
    simulate_scene,
)
from drivescape.lights.training_patches import (
    TrainingScene,
    collect_training_patches,
    train_verifier,
)
from drivescape.lights.verifier import Verifier

_MAX_IMAGES = 3000
_MAX_CROP_SIZE_PX = 128
_MAX_COLOUR_AUGMENTATIONS = 300  # over all images, so a small data set gets more per image
_MAX_AUGMENTATIONS_PER_IMAGE = 6
_HORIZON_MARGIN = 0.05
_MIN_HORIZON = 0.5


class TrainingRound(NamedTuple):
    """The size of one round of patch collection and verifier training."""

    real_scene_count: int  # real frames, original or augmented
    simulated_scene_count: int
    step_count: int
    learning_rate: float


# The first round only trains a prefilter, which selects the hard negatives for the second.
PRETRAINING_ROUNDS = (
    TrainingRound(
        real_scene_count=150, simulated_scene_count=1000, step_count=250, learning_rate=0.02
    ),
    TrainingRound(
        real_scene_count=3500, simulated_scene_count=28_000, step_count=11_000, learning_rate=0.007
    ),
)
_MAX_FINE_TUNING_ROUND = TrainingRound(
    real_scene_count=400, simulated_scene_count=300, step_count=150, learning_rate=0.002
)


class _ColourSamples(NamedTuple):
    """The colour features of lamps, and their states."""

    features: Floats
    states: Ints


class _DatasetScan(NamedTuple):
    """The results of the first pass over the training images."""

    frames: list[Example]
    crops: list[Scene]
    image_hashes: tuple[str, ...]
    colour_samples: list[_ColourSamples]
    housings: HousingModel
    horizon: float


@limit_library_threads()
def train_model(
    examples: Sequence[Example], warn: WarningHandler, base: LightModel | None = None
) -> LightModel:
    """Return a model for `examples` with a fine-tuned pretrained verifier. It is deterministic.

    If `base` is set, its verifier is fine-tuned instead, and its colour subspaces, states and
    horizon are retained.
    """
    if len(examples) > _MAX_IMAGES:
        warn(f"Training on {_MAX_IMAGES} of the {len(examples)} images, evenly spaced.")
        indices = np.linspace(0, len(examples) - 1, _MAX_IMAGES, dtype=int)
        examples = [examples[index] for index in indices]
    sampler = SceneSampler(0)
    scan = _scan_dataset(examples, warn, sampler)
    colours = _fit_colour_model(scan.colour_samples)
    if base:
        colours = concatenate_rows([base.colours, colours])
    if missing := [name for state, name in enumerate(STATES) if state not in colours.states]:
        warn(f"No example shows {' or '.join(missing)}, so the model will never report that state.")
    initial_model = base or LightModel.load_pretrained()
    verifier = initial_model.verifier
    if not isinstance(verifier, Verifier):  # a forest cannot be fine-tuned
        verifier = cast(Verifier, LightModel.load_pretrained().verifier)
    training_round = _plan_fine_tuning(len(examples), len(scan.frames))
    lookup_table = colours.build_lookup_table()
    # Box conventions differ between data sets, so only the user's frames provide box targets.
    scenes = _generate_scenes(
        scan, training_round, sampler, max_zoom=1.2, use_real_boxes=bool(scan.frames)
    )
    image_hashes = {*scan.image_hashes, *initial_model.training_image_hashes}
    return LightModel(
        colours=colours,
        housings=scan.housings,
        verifier=_run_training_round(verifier, scenes, training_round, lookup_table, sampler),
        lookup_table=lookup_table,
        horizon=max(scan.horizon, base.horizon) if base else scan.horizon,
        training_image_hashes=tuple(sorted(image_hashes)),
    )


@limit_library_threads()
def pretrain_model(
    examples: Sequence[Example],
    warn: WarningHandler,
    rounds: Sequence[TrainingRound] = PRETRAINING_ROUNDS,
    seed: int = 0,
) -> LightModel:
    """Train a model from random weights on `examples` and simulated scenes.

    The pretrained model was made with the default `rounds` and `seed`.
    """
    sampler = SceneSampler(seed)
    scan = _scan_dataset(examples, warn, sampler)
    simulated_samples = [
        _extract_colour_samples(simulate_scene(None, [], sampler))
        for _ in range(rounds[0].simulated_scene_count // 3)
    ]
    colours = concatenate_rows(
        [_fit_colour_model(scan.colour_samples), _fit_colour_model(simulated_samples)]
    )
    lookup_table = colours.build_lookup_table()
    verifier = Verifier.from_random_weights(sampler.make_numpy_rng())
    for training_round in rounds:
        scenes = _generate_scenes(scan, training_round, sampler, max_zoom=1.7, use_real_boxes=False)
        verifier = _run_training_round(verifier, scenes, training_round, lookup_table, sampler)
    return LightModel(
        colours=colours,
        housings=scan.housings,
        verifier=verifier,
        lookup_table=lookup_table,
        horizon=1.0,
        training_image_hashes=scan.image_hashes,
    )


def _plan_fine_tuning(image_count: int, frame_count: int) -> TrainingRound:
    """Return a round that is proportional to the data set, and uses each frame at least once."""
    limit = _MAX_FINE_TUNING_ROUND
    real_scene_count = min(_MAX_AUGMENTATIONS_PER_IMAGE * frame_count, limit.real_scene_count)
    augmented_count = _MAX_AUGMENTATIONS_PER_IMAGE * image_count
    return TrainingRound(
        real_scene_count=max(real_scene_count, frame_count),
        simulated_scene_count=min(augmented_count, limit.simulated_scene_count),
        step_count=min(augmented_count, limit.step_count),
        learning_rate=limit.learning_rate,
    )


def _scan_dataset(
    examples: Sequence[Example], warn: WarningHandler, sampler: SceneSampler
) -> _DatasetScan:
    """Locate the lit lamp in each labelled box, and fit the housing model and the horizon."""
    frames = []
    crops = []
    image_hashes = []
    colour_samples = []
    box_bottoms = []  # as fractions of the image height
    lamps = []
    boxes = []
    augmentation_count = min(
        _MAX_COLOUR_AUGMENTATIONS // len(examples), _MAX_AUGMENTATIONS_PER_IMAGE
    )
    images = track_progress(load_example_images(examples, warn), "Reading images", len(examples))
    for example, pixels in images:
        image_hashes.append(hash_image(pixels))
        scene = Scene.from_example(example, pixels)
        if not example.is_crop:
            frames.append(example)
            box_bottoms += list(example.boxes[:, 3] / len(pixels))
        if not scene.lamps:
            continue
        if example.is_crop:
            zoom = min(1, _MAX_CROP_SIZE_PX / max(pixels.shape))
            crops.append(scene.resize_image(zoom, zoom))
        lamps.append(_to_lamp_arrays(scene))
        boxes += [lamp.box for lamp in scene.lamps]
        colour_samples.append(_extract_colour_samples(scene))
        colour_samples += [
            _extract_colour_samples(augment_scene(scene, sampler, max_zoom=1))
            for _ in range(augmentation_count)
        ]
    if not lamps:
        raise DrivescapeError(
            f"No lit lamp was found in the labelled boxes of {len(image_hashes)} readable images. "
            "Check that the images are in colour, and that the boxes are in pixels."
        )
    return _DatasetScan(
        frames=frames,
        crops=crops,
        image_hashes=tuple(image_hashes),
        colour_samples=colour_samples,
        housings=HousingModel.from_lamps(concatenate_rows(lamps), np.array(boxes)),
        horizon=float(np.clip(max(box_bottoms, default=1) + _HORIZON_MARGIN, _MIN_HORIZON, 1)),
    )


def _to_lamp_arrays(scene: Scene) -> Lamps:
    """Return `scene.lamps` as arrays, with placeholder fill ratios and responses of 1."""
    centres, diameters, states, _ = map(np.array, zip(*scene.lamps, strict=True))
    ones = np.ones(len(states))
    sizes = np.column_stack([diameters, diameters])
    return Lamps(centres=centres, sizes=sizes, fill_ratios=ones, responses=ones, states=states)


def _extract_colour_samples(scene: Scene) -> _ColourSamples:
    lamps = _to_lamp_arrays(scene)
    features = compute_colour_features(extract_lamp_patches(scene.pixels, lamps))
    return _ColourSamples(features, lamps.states)


def _fit_colour_model(samples: Sequence[_ColourSamples]) -> ColourModel:
    return ColourModel.from_features(*concatenate_rows(samples))


def _generate_scenes(
    scan: _DatasetScan,
    training_round: TrainingRound,
    sampler: SceneSampler,
    *,
    max_zoom: float,
    use_real_boxes: bool,
) -> Iterator[TrainingScene]:
    """Yield the real, negative and simulated scenes of `training_round`.

    Each frame is decoded once, and is the source of an equal fraction of the scenes. Box targets
    come from the real scenes if `use_real_boxes`, and otherwise from the simulated ones.
    """
    frame_count = max(len(scan.frames), 1)
    images = load_example_images(scan.frames, warn=lambda _: None)  # the scan has already warned
    frames = (Scene.from_example(example, pixels) for example, pixels in images)
    for frame_index in range(frame_count):
        frame = next(frames, None)
        if frame:
            for scene_index in range(frame_index, training_round.real_scene_count, frame_count):
                is_original = scene_index == frame_index
                scene = frame if is_original else augment_scene(frame, sampler, max_zoom)
                yield TrainingScene(scene, has_box_targets=use_real_boxes)
                yield TrainingScene(make_negative_scene(frame, sampler), has_box_targets=False)
        for _ in range(frame_index, training_round.simulated_scene_count, frame_count):
            scene = simulate_scene(frame, scan.crops, sampler)
            yield TrainingScene(scene, has_box_targets=not use_real_boxes)


def _run_training_round(
    verifier: Verifier,
    scenes: Iterator[TrainingScene],
    training_round: TrainingRound,
    lookup_table: Pixels,
    sampler: SceneSampler,
) -> Verifier:
    """Return a copy of `verifier` trained on patches from `scenes`."""
    rng = sampler.make_numpy_rng()
    scene_count = 2 * training_round.real_scene_count + training_round.simulated_scene_count
    scenes = track_progress(scenes, "Collecting training patches", scene_count)
    patches = collect_training_patches(scenes, verifier, lookup_table, rng)
    return train_verifier(
        verifier, patches, training_round.step_count, training_round.learning_rate, rng
    )
