"""The trained driver model, and its storage as JSON and NumPy arrays."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from drivescape.core.arrays import Bools, Float32s, select_rows
from drivescape.core.fingerprint import hash_repr
from drivescape.drivers.hashed_ids import HashedIds
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.slots import Slots
from drivescape.drivers.measure.style_features import MEASURES
from drivescape.drivers.score.features import SlotFeatures, pad_scorer
from drivescape.drivers.score.linear import LinearScorer, fit_scorer
from drivescape.drivers.score.peer_baseline import PeerBaseline
from drivescape.drivers.score.targets import TargetScores
from drivescape.drivers.settings import DriverSettings
from drivescape.storage.models import Description, StorageFormat, hash_arrays, read_arrays
from drivescape.storage.provenance import ModelRecord
lazy from drivescape.drivers.embed.ptarl import Ptarl

# A dataclass evaluates its field types. An alias defers that, and with it the lazy import.
type _Ptarl = Ptarl

# The key in `arrays.npz` of each field. Model ids depend on these keys.
_BASELINE_KEYS = {"locations": "places", "driver_counts": "driver_counts", "sums": "sums"}
_SCORER_KEYS = {"intercept": "base", "centre": "centre", "weights": "weights"}


def _upgrade_format_1(description: Description) -> Description:
    """Add the keys that format 1 implied: unsmoothed motion, one step, 15 measures and PTARL."""
    settings = description["settings"]
    settings = settings | {"ptarl": settings["ptarl"] | {"enabled": True}}
    added_keys = {"longest_step_s": settings["step_s"], "measure_count": 15, "from_chords": True}
    return description | added_keys | {"settings": settings}


def _upgrade_format_2(description: Description) -> Description:
    """Hash `scored_drivers`, which format 2 stored in clear text."""
    hashed_ids = HashedIds.from_ids(description["scored_drivers"], repr(description).encode())
    return description | {"scored_drivers": hashed_ids._asdict()}


_FORMAT = StorageFormat(
    "driver model",
    "drivescape drivers",
    version=3,
    upgrades={1: _upgrade_format_1, 2: _upgrade_format_2},
)


@dataclass(frozen=True, repr=False)
class DriverModel:
    """A trained model that embeds and scores drivers.

    Obtain one from `Assessment.model` or `DriverModel.load`, and apply it with
    `assess_drivers(traces, model=model)`.

    Attributes
    ----------
    settings : DriverSettings
        The training settings, with `step_s`, `slots` and `slot_s` resolved, so that new traces
        are measured in the same way.
    max_step_s : float
        The longest step of the training traces. Sparser traces are not scored.
    ptarl : Ptarl or None
        The embedding network, or None if PTARL was disabled.
    peer_baseline : PeerBaseline
        The training drivers' style measures by grid cell and heading.
    scorer : LinearScorer or None
        The score regression, or None if the model was trained without scores.
    scored_drivers : HashedIds
        Salted hashes of the ids of the scored training drivers. They are excluded from the metrics
        when the model is applied.
    used_map : bool
        Whether the training traces were matched to a map.
    uses_chords : bool
        Whether the model was trained on unsmoothed motion, as models of format 1 were.
    """

    settings: DriverSettings
    max_step_s: float
    ptarl: _Ptarl | None
    peer_baseline: PeerBaseline
    scorer: LinearScorer | None
    scored_drivers: HashedIds
    used_map: bool
    uses_chords: bool = False

    def __repr__(self) -> str:
        embedding = "PTARL" if self.ptarl else "no PTARL"
        return (
            f"<DriverModel {len(self.scored_drivers.hashes):,} scored drivers, {embedding}, "
            f"{self.settings.slots} slots>"
        )

    @property
    def record(self) -> ModelRecord:
        """The record that identifies this model in a result's provenance."""
        description, arrays = self._serialise_model()
        return ModelRecord(id=hash_repr([description, hash_arrays(arrays)]))

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the model to `directory` as `model.json` and `arrays.npz`.

        Parameters
        ----------
        directory : str or os.PathLike
            Output directory. It is created if it does not exist.
        """
        _FORMAT.save(Path(directory), *self._serialise_model(), compress=False)

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read a stored model.

        Parameters
        ----------
        directory : str or os.PathLike
            A directory written by `DriverModel.save`, `Assessment.save` or `drivescape drivers`.

        Returns
        -------
        DriverModel
            The model, upgraded in memory if it has an earlier format.

        Raises
        ------
        DrivescapeError
            If `directory` contains no model, or the model is corrupt or has a newer format.
        """
        directory = Path(directory)
        if (directory / "model" / _FORMAT.file).is_file():
            directory = directory / "model"
        with _FORMAT.open_description(directory) as description:
            scored_drivers = HashedIds(**description["scored_drivers"])
            arrays = read_arrays(directory)
            settings = DriverSettings.model_validate(description["settings"])
            scorer = None
            if scored_drivers.hashes:
                scorer = LinearScorer(**{name: arrays[key] for name, key in _SCORER_KEYS.items()})
                scorer = pad_scorer(scorer, description["measure_count"])
            has_ptarl = settings.ptarl.enabled is not False
            return cls(
                settings=settings,
                max_step_s=float(description["longest_step_s"]),
                ptarl=Ptarl.from_arrays(arrays, settings.ptarl) if has_ptarl else None,
                peer_baseline=PeerBaseline(
                    **{name: arrays[key] for name, key in _BASELINE_KEYS.items()}
                ),
                scorer=scorer,
                scored_drivers=scored_drivers,
                used_map=description["used_map"],
                uses_chords=description["from_chords"],
            )

    def _serialise_model(self) -> tuple[Description, dict[str, Any]]:
        """Return the contents of `model.json` and of `arrays.npz`."""
        description = {
            "settings": self.settings.model_dump(),
            "longest_step_s": self.max_step_s,
            "measure_count": len(MEASURES),
            "scored_drivers": self.scored_drivers._asdict(),
            "used_map": self.used_map,
            "from_chords": self.uses_chords,
        }
        arrays = self.ptarl.to_arrays() if self.ptarl else {}
        arrays |= {key: getattr(self.peer_baseline, name) for name, key in _BASELINE_KEYS.items()}
        if self.scorer:
            arrays |= {key: getattr(self.scorer, name) for name, key in _SCORER_KEYS.items()}
        return description, arrays


def train_driver_model(
    measurements: FleetMeasurements,
    targets: TargetScores | None,
    is_training_driver: Bools,
    settings: DriverSettings,
) -> tuple[DriverModel, SlotFeatures]:
    """Return a model trained on the training drivers only, and the features of all slots."""
    slots = measurements.slots
    layout = measurements.layout
    is_training_slot = is_training_driver[slots.driver]
    steps_s = slots.step_s[is_training_slot]
    settings = settings.model_copy(
        update={"step_s": float(steps_s.min()), "slots": layout.slot_type, "slot_s": layout.slot_s}
    )
    ptarl = None
    if settings.ptarl.enabled is not False:
        ptarl = Ptarl.from_slots(slots, is_training_slot, settings.ptarl, settings.seed)
    peer_baseline, deviations = PeerBaseline.from_measurements(measurements, is_training_driver)
    features = SlotFeatures.from_slots(slots, deviations, _embed_slots(ptarl, slots))
    scorer = None
    scored_drivers = HashedIds.from_ids([], b"")
    if targets is not None:
        targets = select_rows(targets, is_training_driver[targets.driver])
        pooled = features.pool_slots(targets.build_pooling_matrix(measurements), is_training_slot)
        scorer = fit_scorer(pooled, targets.score, targets.driver, features.list_designs())
        driver_ids = measurements.fleet.driver_ids.take(np.unique(targets.driver)).to_pylist()
        # The weights differ between models, so hashes cannot be joined across models.
        scored_drivers = HashedIds.from_ids(driver_ids, scorer.weights.tobytes())
    model = DriverModel(
        settings=settings,
        max_step_s=float(steps_s.max()),
        ptarl=ptarl,
        peer_baseline=peer_baseline,
        scorer=scorer,
        scored_drivers=scored_drivers,
        used_map=measurements.compute_exposure_fraction("on_map") > 0,
    )
    return model, features


def compute_slot_features(model: DriverModel, measurements: FleetMeasurements) -> SlotFeatures:
    """Return the features of all slots, from the peer baseline and the network of `model`."""
    slots = measurements.slots
    deviations = model.peer_baseline.compute_deviations(measurements)
    return SlotFeatures.from_slots(slots, deviations, _embed_slots(model.ptarl, slots))


def _embed_slots(ptarl: Ptarl | None, slots: Slots) -> Float32s:
    return ptarl.embed_slots(slots) if ptarl else np.empty((len(slots.driver), 0), np.float32)
