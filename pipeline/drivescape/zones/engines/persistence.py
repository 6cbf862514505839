"""The storage format of a fitted engine."""

from pathlib import Path

import numpy as np

from drivescape.core.settings import StrictModel
from drivescape.storage.models import StorageFormat
from drivescape.zones.engines.base import Engine
from drivescape.zones.engines.registry import make_engine
from drivescape.zones.engines.settings import EngineName, TrainSettings

_ENGINE_FORMAT = StorageFormat("trained engine", "drivescape train", version=1)


class _StoredEngine(StrictModel):
    """The content of an engine's model.json. Field names are the stored keys."""

    engine: EngineName
    labels: list[str]
    learnt: list[bool]  # `Engine.is_label_trained_`
    categories: list[str]
    settings: TrainSettings


def save_engine(engine: Engine, labels: list[str], categories: list[str], directory: Path) -> None:
    """Write `engine` to `directory`, with the names of its `labels` and input `categories`."""
    stored = _StoredEngine(
        engine=engine.name,
        labels=labels,
        learnt=engine.is_label_trained_.tolist(),
        categories=categories,
        settings=engine.resolved_settings,
    )
    description = stored.model_dump(exclude={"settings": {"engines"}})
    _ENGINE_FORMAT.save(directory, description, engine.export_state(directory))


def load_engine(directory: Path) -> tuple[Engine, list[str], list[str]]:
    """Return the engine, labels and categories that `save_engine` wrote to `directory`."""
    with _ENGINE_FORMAT.open_description(directory) as description:
        stored = _StoredEngine.model_validate(description)
        engine = make_engine(stored.engine, stored.settings, stored.labels)
        engine.load_state(directory)
    engine.is_label_trained_ = np.array(stored.learnt, bool)
    return engine, stored.labels, stored.categories
