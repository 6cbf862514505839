"""The vendor layouts in `layouts.yaml`, and their recognition by field names."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from pydantic import Field

from drivescape.core.settings import StrictModel, read_yaml
from drivescape.tabular.source_table import normalise_column_name


class DocumentSpec(StrictModel):
    """The location of a layout's records in a JSON document. Any part of a path may be a list."""

    records: list[str]  # alternative paths from the root
    inherit: list[str] = Field(default_factory=list)  # paths of fields to copy to each record
    # Siblings of the records with their own `time`, each item of which becomes a row.
    readings: list[str] = Field(default_factory=list)
    markers: list[str] = Field(default_factory=list)  # paths that identify a document without fixes
    snapshot_pattern: str | None = None  # matches the start of one poll of a live feed


class RowFilter(StrictModel):
    """Excludes, for the `ExclusionReason` named `reason`, rows that do not match `pattern`."""

    path: str
    pattern: str
    reason: str = "NON_POSITION_MESSAGE"


class DerivedColumn(StrictModel):
    """A column of each row's first value at `paths`, or else in `embedded`, times `scale`."""

    paths: list[str]
    # For each path of a text field, a pattern whose group `value` is the value within it.
    embedded: dict[str, str] = Field(default_factory=dict)
    scale: float = 1.0
    is_exclusive: bool = False  # whether no other field may supply the column


class Layout(StrictModel):
    """The meaning of the fields of one vendor's export."""

    match: list[list[str]]  # alternative sets of paths, one of which must be present in full
    document: DocumentSpec | None = None
    filter: RowFilter | None = None
    # Each row takes the first path that has a value. An empty list disables the role.
    roles: dict[str, list[str]] = Field(default_factory=dict)
    speed_unit: str | None = None
    time_format: str | None = None
    ignition: DerivedColumn | None = None
    odometer_m: DerivedColumn | None = None
    activity: DerivedColumn | None = None


class _LayoutFile(StrictModel):
    layouts: dict[str, Layout]
    channels: dict[str, list[str]]
    activities: dict[str, list[str]]


@cache
def _load_layout_file() -> _LayoutFile:
    return _LayoutFile.model_validate(read_yaml(Path(__file__).with_suffix(".yaml")))


def list_layouts() -> list[Layout]:
    """Return the built-in layouts in order of precedence."""
    return list(_load_layout_file().layouts.values())


def get_channel_names() -> dict[str, list[str]]:
    """Return the names of the CAN signals that can supply each column."""
    return _load_layout_file().channels


@lru_cache(maxsize=1 << 12)
def normalise_path(path: str) -> str:
    """Return the dotted `path` in a form that is equal for snake case and camel case."""
    return ".".join(map(normalise_column_name, path.split(".")))


@lru_cache(maxsize=1 << 10)
def find_layout(field_names: tuple[str, ...]) -> Layout | None:
    """Return the first layout that `field_names` match, or None."""
    keys = set(map(normalise_path, field_names))
    for layout in list_layouts():
        if any(keys.issuperset(map(normalise_path, paths)) for paths in layout.match):
            return layout
    return None


def select_fields(field_names: Iterable[str], paths: list[str]) -> list[str]:
    """Return the `field_names` that match `paths`, in the order of `paths`."""
    names = list(field_names)
    return [
        name for key in map(normalise_path, paths) for name in names if normalise_path(name) == key
    ]


def matches_snapshot_pattern(first_bytes: bytes) -> bool:
    """Return whether a file that starts with `first_bytes` is one poll of a live feed."""
    text = first_bytes.replace(b"\0", b"").decode(errors="ignore")
    patterns = (layout.document and layout.document.snapshot_pattern for layout in list_layouts())
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns if pattern)


@lru_cache(maxsize=1 << 10)
def classify_activity(text: str) -> str | None:
    """Return the activity of the first known word in `text`, such as `IN_TRAIN`, or None."""
    activities = _load_layout_file().activities
    for word in re.findall("[a-z]+", text.lower()):
        for activity, words in activities.items():
            if word in words:
                return activity
    return None
