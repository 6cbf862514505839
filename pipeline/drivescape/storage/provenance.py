"""The record of the map, models and settings that produced a result."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python
lazy import pyarrow as pa

from drivescape.core.fingerprint import get_release
from drivescape.core.settings import Settings

_METADATA_KEY = b"drivescape"


class StoredRecord(BaseModel):
    """A stored record. It ignores unknown keys, which a later release may add."""

    model_config = ConfigDict(frozen=True)


class MapSource(StoredRecord):
    """The extract and settings that a map's roads were built from."""

    file: str
    sha256: str
    osm_timestamp: str | None  # from the file's header
    settings: dict[str, Any]
    is_edited: bool = False  # whether a table was changed after the build


class MapRecord(StoredRecord):
    """The identity of a map. `id` hashes its road tables, and `poi_id` its POIs if it has any."""

    id: str
    poi_id: str | None
    source: MapSource | None

    def __str__(self) -> str:
        if self.source is None:
            return f"map {self.id}"
        edited = ", then edited" if self.source.is_edited else ""
        return f"map {self.id} (built from {self.source.file}{edited})"


class ModelRecord(StoredRecord):
    """The identity of a model. `id` is a hash of its parameters."""

    id: str
    is_pretrained: bool = False


class Provenance(StoredRecord):
    """The maps, models and settings of a result. `sources` describes its input results."""

    drivescape: str = Field(default_factory=get_release)
    maps: list[MapRecord] = []
    models: dict[str, ModelRecord] = {}
    settings: dict[str, Any] = {}  # by section of params.yaml
    is_simulated: bool = False
    sources: list[Provenance] = []

    @classmethod
    def from_inputs(
        cls,
        maps: Sequence[MapRecord] = (),
        models: Mapping[str, ModelRecord] | None = None,
        settings: Sequence[Settings] = (),
        *,
        is_simulated: bool = False,
        sources: Sequence[Provenance] = (),
    ) -> Self:
        sections = {group.section: to_json_value(group.model_dump()) for group in settings}
        return cls(
            maps=list(maps),
            models=dict(models or {}),
            settings=sections,
            is_simulated=is_simulated,
            sources=list(sources),
        )

    @classmethod
    def from_schema(cls, schema: pa.Schema) -> Self | None:
        """Read the record that `attach_to_table` stored. Tables of earlier releases have none."""
        stored = (schema.metadata or {}).get(_METADATA_KEY)
        return cls.model_validate_json(stored) if stored else None

    def with_settings(self, section: str, **values: Any) -> Self:
        """Return a copy that also records options that are not part of a `Settings` class."""
        merged = self.settings.get(section, {}) | to_json_value(values)
        return self.model_copy(update={"settings": self.settings | {section: merged}})

    def attach_to_table(self, table: pa.Table) -> pa.Table:
        """Return `table` with this record in its schema metadata, which Parquet preserves."""
        metadata = (table.schema.metadata or {}) | {_METADATA_KEY: self.model_dump_json()}
        return table.replace_schema_metadata(metadata)

    def attach_to_tables(self, values: Mapping[str, object]) -> dict[str, pa.Table]:
        """Return the tables among `values` by name, each with this record attached."""
        return {
            name: self.attach_to_table(value)
            for name, value in values.items()
            if isinstance(value, pa.Table)
        }


def to_json_value(value: Any) -> Any:
    """Convert settings to JSON types. A path becomes its name, which is the same on any machine."""
    if isinstance(value, PurePath):
        return value.name.encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    return to_jsonable_python(value, inf_nan_mode="strings", fallback=str)
