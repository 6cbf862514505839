"""Settings of `summarise`."""

from drivescape.core.settings import Settings


class SummarySettings(Settings):
    """The `summarise` section of params.yaml."""

    section = "summarise"

    time_zone: str | None = None
