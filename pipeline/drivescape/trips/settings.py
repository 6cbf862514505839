"""Settings of `annotate` for trips, stops, geofences and passages."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from drivescape.core.settings import Settings

type GeofencePaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_MIN_STOP_S = 180.0  # a shorter stop cannot be distinguished from a wait at a traffic signal


class TripSettings(Settings):
    """The `annotate` section of params.yaml."""

    section = "annotate"

    geofences: tuple[Path, ...] = ()
    geofence_radius_m: float | None = Field(None, gt=0)
    min_stop_s: float = Field(_MIN_STOP_S, ge=_MIN_STOP_S)
    split_by: str | None = None
    passage_pad_s: float = Field(0.0, ge=0, le=86_400)
    passage_merge_s: float = Field(0.0, ge=0)

    @field_validator("geofences", mode="before")
    @classmethod
    def _wrap_single_path(cls, paths: Any) -> Any:
        return [paths] if isinstance(paths, str | os.PathLike) else paths or ()
