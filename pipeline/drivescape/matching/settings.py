"""Settings of the matcher."""

from typing import Literal

from pydantic import Field

from drivescape.core.settings import Settings

MatcherName = Literal["hmm", "leuven"]


class MatchSettings(Settings):
    """The `match` section of `params.yaml`. The defaults suit any sampling interval and noise."""

    section = "match"

    matcher: MatcherName = "hmm"
    noise_m: float | None = Field(None, ge=1, le=100)  # per axis; None estimates it for each trace
    max_gap_s: float = Field(1800, gt=0)  # movement during a longer gap starts a new segment
