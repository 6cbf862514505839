"""Vehicle profiles, and the other settings of a map build."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError

from drivescape.core.errors import DrivescapeError
from drivescape.core.settings import Settings, StrictModel, format_validation_error, read_yaml
from drivescape.roads.tag_values import MODES, parse_length_m, parse_weight_t

_BUILT_IN_DIRECTORY = Path(__file__).with_name("vehicles")


def _to_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


def _to_metres(value: Any) -> Any:
    return parse_length_m(value) or value if isinstance(value, str) else value


def _to_tonnes(value: Any) -> Any:
    return parse_weight_t(value) or value if isinstance(value, str) else value


_Names = Annotated[tuple[str, ...], BeforeValidator(_to_list)]
_Modes = Annotated[tuple[Literal[MODES], ...], BeforeValidator(_to_list)]  # type: ignore[valid-type]
_Metres = Annotated[float | None, BeforeValidator(_to_metres)]
_Tonnes = Annotated[float | None, BeforeValidator(_to_tonnes)]


class Profile(StrictModel):
    """A vehicle's transport modes and dimensions. A dimension of None satisfies every limit.

    The upper bounds reject values in centimetres or kilograms, which would close every road that
    has a size limit.
    """

    modes: _Modes = Field(min_length=1)  # OSM transport modes, the most specific first
    also_barred_with: _Modes = ()  # modes whose prohibitions apply, but not their permissions
    purposes: _Names = ()  # access values that admit the vehicle as destination traffic
    height_m: _Metres = Field(None, gt=0, le=10, strict=True)
    width_m: _Metres = Field(None, gt=0, le=10, strict=True)
    length_m: _Metres = Field(None, gt=0, le=100, strict=True)
    weight_t: _Tonnes = Field(None, gt=0, le=500, strict=True)
    axle_load_t: _Tonnes = Field(None, gt=0, le=50, strict=True)
    trailer: bool = False
    hazmat: bool = False
    max_speed_kmh: float | None = Field(None, ge=5)

    @classmethod
    def load(cls, source: str | Path | dict[str, Any] | Self) -> Self:
        """Load a profile from `source`: a built-in name, a YAML file or a dictionary.

        The key `like` names a built-in profile that supplies the default values.
        """
        if isinstance(source, cls):
            return source
        if isinstance(source, dict):
            values = dict(source)
            source_name = "profile"
        else:
            source_name = str(source)
            values = read_yaml(_resolve_profile_path(source_name))
        if (base_name := values.pop("like", None)) is not None:
            values = read_yaml(_resolve_profile_path(str(base_name), built_in_only=True)) | values
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise DrivescapeError(format_validation_error(error, source_name)) from error


def find_profile_file(source: str | Path | dict[str, Any] | Profile) -> Path | None:
    """Return the user's file that `source` names, or None for a built-in or inline profile."""
    if not isinstance(source, str | Path):
        return None
    path = _resolve_profile_path(str(source))
    return None if path.parent == _BUILT_IN_DIRECTORY else path


def _resolve_profile_path(name: str, *, built_in_only: bool = False) -> Path:
    """Return the YAML file for `name`, a built-in profile or, unless `built_in_only`, a path."""
    built_in_paths = {path.stem: path for path in sorted(_BUILT_IN_DIRECTORY.glob("*.yaml"))}
    if name.lower() in built_in_paths:
        return built_in_paths[name.lower()]
    choices = ", ".join(built_in_paths)
    if built_in_only:
        raise DrivescapeError(f"profile.like must be one of {choices}, got '{name}'.")
    if not Path(name).expanduser().is_file():
        raise DrivescapeError(
            f"profile (--profile) must be one of {choices} or the path of a YAML file, "
            f"got '{name}'."
        )
    return Path(name).expanduser()


class MapSettings(Settings):
    """The `map` section of `params.yaml`: the settings that determine the road tables."""

    section = "map"

    profile: str | Path | dict[str, Any] | Profile = "car"
    speed_limits: Path | None = None  # overrides for the built-in default limits
    keep_tags: _Names = ()
