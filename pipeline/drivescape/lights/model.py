"""A trained detector (colour model, housing model and verifier), and its stored format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.optimize import nnls

from drivescape.core.arrays import Floats
from drivescape.lights.colours import ColourModel
from drivescape.lights.forest import Forest
from drivescape.lights.lamps import find_lamps
from drivescape.lights.records import (
    GO,
    STATES,
    STOP,
    Lamps,
    Lights,
    Pixels,
    compute_box_centres,
    compute_box_sizes,
    crop_to_horizon,
    is_inside_box,
    make_boxes,
)
from drivescape.lights.verifier import Verifier
from drivescape.storage.models import Description, StorageFormat, hash_arrays, read_arrays
from drivescape.storage.provenance import ModelRecord

_PRETRAINED_DIRECTORY = Path(__file__).with_name("pretrained")
# The `record.id` of the model in that directory. A test fails if the two disagree.
_PRETRAINED_ID = "669c9a3b88600afa"
_FORMAT = StorageFormat(
    "traffic-light model",
    "drivescape lights train",
    version=2,
    upgrades={1: lambda description: description | {"verifier": "forest"}},
)
_HOUSING_KEYS = ("margins_px", "multiples", "drops")  # stored keys of `HousingModel`'s fields


class HousingModel(NamedTuple):
    """A linear model of a housing's box: its size is a margin plus a multiple of the diameter."""

    margins_px: Floats  # for the width and the height
    diameter_factors: Floats  # for the width and the height
    vertical_offsets: Floats  # by state, from the lamp down to the box centre, in box heights

    @classmethod
    def from_lamps(cls, lamps: Lamps, boxes: Floats) -> Self:
        """Fit the model to `lamps` and their labelled `boxes` by non-negative least squares."""
        sizes = compute_box_sizes(boxes)
        states = lamps.states
        design_matrix = np.column_stack([np.ones(len(states)), lamps.diameters])
        # Dividing by the size minimises the relative error, on which the IoU depends.
        coefficients = [
            nnls(design_matrix / lengths[:, None], np.ones(len(lengths)))[0] for lengths in sizes.T
        ]
        offsets = (compute_box_centres(boxes)[:, 1] - lamps.centres[:, 1]) / sizes[:, 1]
        offsets_by_state = [
            np.median(offsets[states == state]) if state in states else (GO + STOP - 2 * state) / 8
            for state in range(len(STATES))
        ]
        margins_px, diameter_factors = np.array(coefficients).T
        return cls(margins_px, diameter_factors, np.array(offsets_by_state))

    def predict_boxes(self, lamps: Lamps) -> Floats:
        """Return the housing box of each of `lamps`."""
        sizes = self.margins_px + lamps.diameters[:, None] * self.diameter_factors
        centres = lamps.centres + sizes * self.vertical_offsets[lamps.states, None] * (0, 1)
        return make_boxes(centres, sizes)


@dataclass(frozen=True)
class LightModel:
    """A traffic-light detector that searches the top fraction `horizon` of an image."""

    colours: ColourModel
    housings: HousingModel
    verifier: Verifier | Forest
    lookup_table: Pixels
    horizon: float
    training_image_hashes: tuple[str, ...]  # to detect an evaluation on training images

    def find_candidates(self, pixels: Pixels) -> Lights:
        """Return the candidate lights in `pixels` by descending score, without a threshold."""
        if isinstance(self.verifier, Forest):
            lamps = find_lamps(crop_to_horizon(pixels, self.horizon), self.lookup_table)
            scores = self.verifier.score_lamps(pixels, lamps, self.horizon, self.colours)
            return self._build_lights(lamps, scores, pixels)
        lights, lamp_centres = self.verifier.find_lights(pixels, self.lookup_table, self.horizon)
        has_trained_state = np.isin(lights.states, self.colours.states)
        return _suppress_non_maxima(
            lights.select_rows(has_trained_state), lamp_centres[has_trained_state], pixels
        )

    def find_unverified_lights(self, pixels: Pixels, lookup_table: Pixels) -> Lights:
        """Return a light for each contour with a colour in `lookup_table`, as the paper does."""
        lamps = find_lamps(crop_to_horizon(pixels, self.horizon), lookup_table)
        return self._build_lights(lamps, lamps.responses / 255, pixels)

    def _build_lights(self, lamps: Lamps, scores: Floats, pixels: Pixels) -> Lights:
        lights = Lights(self.housings.predict_boxes(lamps), lamps.states, scores)
        return _suppress_non_maxima(lights, lamps.centres, pixels)

    @property
    def record(self) -> ModelRecord:
        """The entry that identifies this model in a result's provenance."""
        model_id = hash_arrays(self._to_arrays())
        return ModelRecord(id=model_id, is_pretrained=model_id == _PRETRAINED_ID)

    def save(self, directory: Path) -> None:
        """Write model.json and arrays.npz to `directory`."""
        _FORMAT.save(directory, self._to_description(), self._to_arrays())

    def _to_description(self) -> Description:
        subspace_counts = np.bincount(self.colours.states, minlength=len(STATES)).tolist()
        return {
            "horizon": self.horizon,
            "subspaces": dict(zip(STATES, subspace_counts, strict=True)),
            "verifier": "forest" if isinstance(self.verifier, Forest) else "networks",
        }

    def _to_arrays(self) -> dict[str, Any]:
        """Return the model's arrays by their keys in arrays.npz."""
        verifier = self.verifier
        components = {
            "colours": self.colours._asdict(),
            "housings": dict(zip(_HOUSING_KEYS, self.housings, strict=True)),
            "verifier": verifier._asdict()
            if isinstance(verifier, Forest)
            else verifier.to_arrays(),
        }
        return {"table": self.lookup_table, "trained_on": self.training_image_hashes} | {
            f"{prefix}.{key}": array
            for prefix, arrays in components.items()
            for key, array in arrays.items()
        }

    @classmethod
    def load(cls, directory: Path | str) -> Self:
        """Read the model that `save` wrote to `directory`, in the current or an earlier format."""
        with _FORMAT.open_description(directory) as description:
            arrays = read_arrays(directory)
            verifier_arrays = _select_by_prefix(arrays, "verifier.")
            return cls(
                colours=ColourModel(**_select_by_prefix(arrays, "colours.")),
                housings=HousingModel(*(arrays[f"housings.{key}"] for key in _HOUSING_KEYS)),
                verifier=(
                    Forest(**verifier_arrays)
                    if description["verifier"] == "forest"
                    else Verifier.from_arrays(verifier_arrays)
                ),
                lookup_table=arrays["table"],
                horizon=float(description["horizon"]),
                training_image_hashes=tuple(arrays["trained_on"].tolist()),
            )

    @classmethod
    def load_pretrained(cls) -> Self:
        """Load the pretrained model that is installed with the package."""
        return cls.load(_PRETRAINED_DIRECTORY)


def _select_by_prefix(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the `arrays` whose key starts with `prefix`, with `prefix` removed from the keys."""
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _suppress_non_maxima(lights: Lights, lamp_centres: Floats, pixels: Pixels) -> Lights:
    """Return `lights` by descending score, with boxes rounded and clipped to the image.

    A light is dropped if its lamp or its box centre is inside the box of a higher-scoring light.
    """
    order = np.argsort(-lights.scores, kind="stable")
    lights = lights.select_rows(order)
    boxes = lights.boxes
    is_covered = is_inside_box(lamp_centres[order], boxes)
    is_covered |= is_inside_box(compute_box_centres(boxes), boxes)
    height, width = pixels.shape[:2]
    lights = lights._replace(boxes=np.rint(boxes).clip(0, [width, height, width, height]))
    return lights.select_rows(np.tril(is_covered, -1).sum(axis=1) == 0)
