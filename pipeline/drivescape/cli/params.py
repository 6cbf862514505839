"""Regions, paths and the zone model that commands take from their `--params` file."""

from pathlib import Path

from drivescape.core.errors import DrivescapeError
lazy from drivescape.core.settings import read_yaml
lazy from drivescape.zones.model import ZoneModel, ZoneSettings

_DEFAULT_REGION = "helsinki"


def read_regions(params_file: Path | None) -> list[str]:
    """Return the `regions` of `params_file`, or the default region if there is no file."""
    regions = read_yaml(params_file).get("regions") if params_file else [_DEFAULT_REGION]
    if not (
        regions and isinstance(regions, list) and all(isinstance(name, str) for name in regions)
    ):
        raise DrivescapeError(
            f"`regions` in {params_file} must be a non-empty list of names, got {regions!r}. "
            f"Add a line such as 'regions: [{_DEFAULT_REGION}]', or pass --region."
        )
    return regions


def resolve_params_path(path: Path, params_file: Path | None) -> Path:
    """Return `path` relative to the directory of `params_file` if that exists, or else `path`."""
    if params_file and (params_file.parent / path).exists():
        return params_file.parent / path
    return path


def resolve_zone_model_path(model_path: Path | None, params_file: Path | None) -> Path | None:
    """Return `model_path`, or else `zones.model` of `params_file`, or else None."""
    if model_path or not params_file:
        return model_path
    configured_path = ZoneSettings.load_if_present(params_file).model
    return resolve_params_path(configured_path, params_file) if configured_path else None


def load_zone_model(model_path: Path | None) -> ZoneModel:
    """Load the zone model at `model_path`, or the pretrained model if it is None."""
    return ZoneModel.load(model_path) if model_path else ZoneModel.pretrained()
