"""Extraction of labelled patches from scenes, and training of the verifier on them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Float32s, Ints, concatenate_rows, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.lights.candidates import Candidates, ImagePyramid
from drivescape.lights.network import NO_LIGHT, PatchBatch, PatchNetwork
from drivescape.lights.records import GO, Pixels, is_inside_box
from drivescape.lights.simulation.scenes import Scene
from drivescape.lights.verifier import Verifier, encode_boxes

_BATCH_SIZE = 256
_POSITIVE_FRACTION = 0.3  # of a batch

# The negatives that are sampled from each scene.
_HARD_NEGATIVE_FRACTION = 0.05
_MIN_HARD_NEGATIVES = 8
_RANDOM_NEGATIVE_COUNT = 3

# The conditions for a candidate to be a positive example of a lamp.
_MAX_OFFSET_DIAMETERS = 0.55
_MIN_CONTRAST = 1.3  # fainter lamps would train the networks to accept a housing's shape alone
_MIN_DIAMETER_RATIO = 0.25  # of the candidate to the lamp; a dim lamp appears small
_MAX_DIAMETER_RATIO = 2.6


class TrainingScene(NamedTuple):
    """A scene, and whether its housing boxes are used as regression targets."""

    scene: Scene
    has_box_targets: bool


class TrainingPatches(NamedTuple):
    """The patches of candidates at both networks' input sizes, with their targets."""

    prefilter_patches: Pixels
    classifier_patches: Pixels
    classes: Ints
    encoded_boxes: Float32s


def collect_training_patches(
    scenes: Iterable[TrainingScene],
    verifier: Verifier,
    lookup_table: Pixels,
    rng: np.random.Generator,
) -> TrainingPatches:
    """Return the patches of every lamp in `scenes`, of hard negatives and of random negatives.

    Hard negatives are the other candidates to which `verifier.prefilter` gives the highest score.
    """
    return concatenate_rows(
        [_extract_scene_patches(scene, verifier, lookup_table, rng) for scene in scenes]
    )


def _extract_scene_patches(
    training_scene: TrainingScene,
    verifier: Verifier,
    lookup_table: Pixels,
    rng: np.random.Generator,
) -> TrainingPatches:
    scene = training_scene.scene
    pyramid = ImagePyramid(scene.pixels)
    candidates = pyramid.find_candidates(lookup_table)
    lamp_indices, is_negative = _match_candidates(candidates, scene)
    positives = np.flatnonzero(lamp_indices >= 0)
    negatives = np.flatnonzero(is_negative)
    scores = verifier.score_with_prefilter(pyramid, select_rows(candidates, negatives))
    negatives = negatives[np.argsort(-scores)]
    hard_count = max(_MIN_HARD_NEGATIVES, round(_HARD_NEGATIVE_FRACTION * len(negatives)))
    random_negatives = rng.permutation(negatives[hard_count:])[:_RANDOM_NEGATIVE_COUNT]
    rows = np.r_[positives, negatives[:hard_count], random_negatives]

    lamps = [scene.lamps[index] for index in lamp_indices[positives]]
    classes = np.full(len(rows), NO_LIGHT)
    classes[: len(lamps)] = [lamp.state for lamp in lamps]
    encoded_boxes = np.full((len(rows), 4), np.nan, np.float32)
    if lamps and training_scene.has_box_targets:
        boxes = np.array([lamp.box for lamp in lamps])
        encoded_boxes[: len(lamps)] = encode_boxes(select_rows(candidates, positives), boxes)
    selected = select_rows(candidates, rows)
    return TrainingPatches(
        prefilter_patches=pyramid.extract_patches(selected, verifier.prefilter.patch_size_px),
        classifier_patches=pyramid.extract_patches(selected, verifier.classifier.patch_size_px),
        classes=classes,
        encoded_boxes=encoded_boxes,
    )


def _match_candidates(candidates: Candidates, scene: Scene) -> tuple[Ints, Bools]:
    """Return each candidate's index in `scene.lamps` or -1, and whether it is a clear negative."""
    lamp_indices = np.full(len(candidates.diameters), -1)
    is_negative = ~is_inside_box(candidates.centres, scene.ignored_boxes).any(axis=1)
    for index, lamp in enumerate(scene.lamps):
        offsets = np.linalg.norm(candidates.centres - lamp.centre, axis=1) / lamp.diameter
        ratios = candidates.diameters / lamp.diameter
        is_match = (
            (ratios > _MIN_DIAMETER_RATIO)
            & (ratios < _MAX_DIAMETER_RATIO)
            & (candidates.is_green == (lamp.state == GO))
            & (candidates.contrasts > _MIN_CONTRAST)
            & (offsets < _MAX_OFFSET_DIAMETERS * np.maximum(ratios, 1))
        )
        lamp_indices[is_match] = index
        is_negative &= offsets > 1
    return lamp_indices, is_negative & (lamp_indices < 0)


def train_verifier(
    verifier: Verifier,
    patches: TrainingPatches,
    step_count: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> Verifier:
    """Return a copy of `verifier` trained on `patches` for `step_count` batches."""
    if (patches.classes == NO_LIGHT).all():
        raise DrivescapeError(
            f"None of the {len(patches.classes)} training patches contains a lamp. "
            "Label larger or brighter lamps."
        )

    def train_network(network: PatchNetwork, network_patches: Pixels) -> PatchNetwork:
        dataset = PatchBatch(network_patches, patches.classes, patches.encoded_boxes)
        return network.train_copy(_sample_batches(dataset, rng), step_count, learning_rate)

    return Verifier(
        prefilter=train_network(verifier.prefilter, patches.prefilter_patches),
        classifier=train_network(verifier.classifier, patches.classifier_patches),
    )


def _sample_batches(dataset: PatchBatch, rng: np.random.Generator) -> Iterator[PatchBatch]:
    """Yield random batches with a fixed fraction of positives. Every second patch is flipped."""
    positives = np.flatnonzero(dataset.classes != NO_LIGHT)
    negatives = np.flatnonzero(dataset.classes == NO_LIGHT)
    positive_count = round(_POSITIVE_FRACTION * _BATCH_SIZE)
    negative_count = _BATCH_SIZE - positive_count
    while True:
        rows = np.r_[rng.choice(positives, positive_count), rng.choice(negatives, negative_count)]
        batch = select_rows(dataset, rows)
        batch.patches[::2] = batch.patches[::2, :, ::-1]
        batch.encoded_boxes[::2, 0] *= -1  # the x offset
        yield batch
