"""Settings of `assess_drivers` and `drivescape drivers`."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from drivescape.core.settings import Settings, StrictModel
from drivescape.drivers.measure.events import Thresholds

SlotType = Literal["calendar", "trip"]
_MAX_STEP_S = 60


class PtarlSettings(StrictModel):
    """Architecture and training settings of the PTARL embedding network.

    Parameters
    ----------
    enabled : bool or None
        Whether to train PTARL. With None it is trained if torch is installed and at least three
        drivers are measured. With True it is an error if either condition fails.
    hidden_size : int
        Hidden layer width of each view's autoencoder.
    embedding_size : int
        Embedding dimensions for each of the two views.
    peer_weight : float
        Weight of the peer term in the loss.
    temporal : bool
        Whether a gated recurrent state is passed from slot to slot.
    steps : int
        Number of Adam updates.
    batch_size : int
        Maximum number of drivers or trips in a batch.
    learning_rate : float
        Learning rate of Adam.
    """

    enabled: bool | None = None
    hidden_size: int = Field(40, ge=1, le=1024)
    embedding_size: int = Field(20, ge=1, le=256)
    peer_weight: NonNegativeFloat = 0.1
    temporal: bool = True
    steps: PositiveInt = 200
    batch_size: int = Field(128, ge=2, le=1024)
    learning_rate: PositiveFloat = 0.01


class DriverSettings(Settings):
    """Measurement and training settings: the section `drivers` of a parameter file.

    All parameters are optional keywords. `thresholds` and `ptarl` also accept a dict.

    Parameters
    ----------
    step_s : float or None
        Minimum step for driving states, style measures and the risk index, from 1 to 60 s.
        None means 2 s. A sparser or noisier trace gets a longer step, up to 20 s.
    slots : {"calendar", "trip"} or None
        Whether time slots are calendar periods or divisions of a trip. None selects "calendar"
        if the drivers drive in the same periods.
    slot_s : float or None
        Slot duration in seconds, at least 30. None derives it from the traces.
    area_m : float
        Side length of the grid cells of risky areas and peer comparison. Defaults to 100.
    thresholds : Thresholds
        Thresholds for driving states, harsh events and speeding.
    ptarl : PtarlSettings
        Settings of the embedding network.
    folds : int
        Number of cross-validation folds. Each holds out a subset of the drivers. Defaults to 6.
    compare : bool
        Whether to evaluate the baselines and ablations too. Requires scores.
    seed : int
        Random seed of the training and the folds.
    """

    section = "drivers"

    step_s: float | None = Field(None, ge=1, le=_MAX_STEP_S)
    slots: SlotType | None = None
    slot_s: float | None = Field(None, ge=30)
    area_m: float = Field(100.0, ge=10, le=10_000)
    thresholds: Thresholds = Thresholds()
    ptarl: PtarlSettings = PtarlSettings()
    folds: int = Field(6, ge=2)
    compare: bool = False
    seed: NonNegativeInt = 0

    def __repr_args__(self) -> Iterable[tuple[str, Any]]:
        """Limit the `repr` to the values that differ from their defaults."""
        return self.model_dump(exclude_defaults=True).items()
