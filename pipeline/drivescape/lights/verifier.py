"""The second detection stage: a cascade of two networks that classifies the candidates."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from drivescape.core.arrays import Float32s, Floats, select_rows
from drivescape.lights.candidates import Candidates, ImagePyramid
from drivescape.lights.network import NO_LIGHT, ConvolutionLayer, LayerSpec, PatchNetwork
from drivescape.lights.records import (
    Lights,
    Pixels,
    compute_box_centres,
    compute_box_sizes,
    make_boxes,
)

# For patches of 16 pixels.
_PREFILTER_LAYERS = (LayerSpec(4, 2, 24), LayerSpec(3, 2, 40), LayerSpec(3, 1, 64))
# For patches of 32 pixels.
_CLASSIFIER_LAYERS = (
    LayerSpec(4, 2, 24),
    LayerSpec(3, 1, 32),
    LayerSpec(3, 2, 64),
    LayerSpec(3, 1, 96),
    LayerSpec(4, 1, 128),
)
_STORED_PREFIXES = ("screen", "judge")  # of the stored keys of `Verifier`'s fields

_MAX_CLASSIFIED_CANDIDATES = 28
_MIN_PREFILTER_PROBABILITY = 0.05
_MIN_SECOND_PASS_PROBABILITY = 0.15
_LAMP_TO_HOUSING_RATIO = 0.6  # of the lamp's diameter to the housing's shorter side

# Penalties, which are added to the logit of NO_LIGHT.
_GREEN_PENALTY = -0.5
_WARM_COLOUR_PENALTY = 0.5
_LOW_CONTRAST_PENALTY = 1.5  # per unit of log contrast below _MIN_UNPENALISED_CONTRAST
_MIN_UNPENALISED_CONTRAST = 6.0
_MAX_POSITION_PENALTY = 2.0
_POSITION_PENALTY_RAMP = (0.5, 0.75)  # fractions of the image height, from the top


class Verifier(NamedTuple):
    """A cascade that predicts whether a candidate is a signal lamp, its state and its housing."""

    prefilter: PatchNetwork  # a small network that scores every candidate
    classifier: PatchNetwork  # a larger network for the highest-scoring candidates

    @classmethod
    def from_random_weights(cls, rng: np.random.Generator) -> Self:
        """Return an untrained verifier."""
        return cls(
            prefilter=PatchNetwork.from_layer_specs(_PREFILTER_LAYERS, rng),
            classifier=PatchNetwork.from_layer_specs(_CLASSIFIER_LAYERS, rng),
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        """Return the verifier that `to_arrays` serialised as `arrays`."""

        def build_network(prefix: str) -> PatchNetwork:
            layers = (
                ConvolutionLayer(
                    weights=arrays[f"{prefix}.{index}.weights"],
                    biases=arrays[f"{prefix}.{index}.biases"],
                    stride=stride,
                )
                for index, stride in enumerate(arrays[f"{prefix}.strides"].tolist())
            )
            return PatchNetwork(tuple(layers))

        return cls(*map(build_network, _STORED_PREFIXES))

    def to_arrays(self) -> dict[str, Any]:
        """Return the strides, weights and biases of both networks by their stored keys."""
        arrays: dict[str, Any] = {}
        for prefix, network in zip(_STORED_PREFIXES, self, strict=True):
            arrays[f"{prefix}.strides"] = [layer.stride for layer in network.layers]
            for index, layer in enumerate(network.layers):
                arrays[f"{prefix}.{index}.weights"] = layer.weights
                arrays[f"{prefix}.{index}.biases"] = layer.biases
        return arrays

    def score_with_prefilter(self, pyramid: ImagePyramid, candidates: Candidates) -> Float32s:
        """Return the prefilter's probability that each of `candidates` is a lamp."""
        patches = pyramid.extract_patches(candidates, self.prefilter.patch_size_px)
        logits, _ = self.prefilter.predict_patches(patches)
        return 1 - softmax(logits, axis=1)[:, NO_LIGHT]

    def find_lights(
        self, pixels: Pixels, lookup_table: Pixels, horizon: float
    ) -> tuple[Lights, Floats]:
        """Return a light for each candidate that passes the prefilter, and the lamp centres."""
        pyramid = ImagePyramid(pixels)
        candidates = pyramid.find_candidates(lookup_table, horizon)
        scores = self.score_with_prefilter(pyramid, candidates)
        top_rows = np.argsort(-scores, kind="stable")[:_MAX_CLASSIFIED_CANDIDATES]
        top_rows = top_rows[scores[top_rows] >= _MIN_PREFILTER_PROBABILITY]
        candidates = select_rows(candidates, top_rows)
        logits, boxes = self._classify_candidates(pyramid, candidates)
        logits[:, NO_LIGHT] += _compute_logit_penalties(candidates, len(pixels))
        probabilities = softmax(logits, axis=1)[:, :NO_LIGHT].astype(float)
        lights = Lights(boxes, probabilities.argmax(axis=1), probabilities.max(axis=1))
        return lights, candidates.centres

    def _classify_candidates(
        self, pyramid: ImagePyramid, candidates: Candidates
    ) -> tuple[Float32s, Floats]:
        """Return the classifier's logits and housing box for each of `candidates`.

        The logits of a probable lamp are averaged with those of a second pass. Its patch is
        flipped horizontally, and scaled towards the lamp diameter that the predicted box implies.
        """
        size_px = self.classifier.patch_size_px
        patches = pyramid.extract_patches(candidates, size_px)
        logits, encoded_boxes = self.classifier.predict_patches(patches)
        diameters = candidates.diameters
        box_centres = candidates.centres + encoded_boxes[:, :2] * diameters[:, None]
        box_sizes = np.exp(encoded_boxes[:, 2:]) * diameters[:, None]

        is_probable = softmax(logits, axis=1)[:, NO_LIGHT] < 1 - _MIN_SECOND_PASS_PROBABILITY
        rescaled = candidates._replace(
            diameters=np.sqrt(diameters * _LAMP_TO_HOUSING_RATIO * box_sizes.min(axis=1))
        )
        patches = pyramid.extract_patches(select_rows(rescaled, is_probable), size_px)
        flipped_logits, _ = self.classifier.predict_patches(patches[:, :, ::-1])
        logits[is_probable] = (logits[is_probable] + flipped_logits) / 2
        return logits, make_boxes(box_centres, box_sizes)


def _compute_logit_penalties(candidates: Candidates, image_height_px: int) -> Floats:
    """Return a prior against each candidate, which the simulated training data does not provide.

    Most false positives have a warm colour, a low contrast or a position near the road.
    """
    relative_y = candidates.centres[:, 1] / image_height_px
    contrast_deficits = np.maximum(np.log(_MIN_UNPENALISED_CONTRAST / candidates.contrasts), 0)
    return (
        np.where(candidates.is_green, _GREEN_PENALTY, _WARM_COLOUR_PENALTY)
        + _LOW_CONTRAST_PENALTY * contrast_deficits
        + np.interp(relative_y, _POSITION_PENALTY_RAMP, (0, _MAX_POSITION_PENALTY))
    )


def encode_boxes(candidates: Candidates, boxes: Floats) -> Float32s:
    """Return each box's offset and log size in its candidate's diameters: the regression target."""
    diameters = candidates.diameters[:, None]
    offsets = (compute_box_centres(boxes) - candidates.centres) / diameters
    return np.hstack([offsets, np.log(compute_box_sizes(boxes) / diameters)]).astype(np.float32)
