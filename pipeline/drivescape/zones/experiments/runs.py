"""Parallel training of the engines, and storage of the models of one run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from drivescape.core.arrays import Bools, Floats
from drivescape.core.errors import DrivescapeError
from drivescape.core.settings import StrictModel
from drivescape.storage.files import begin_transaction
from drivescape.storage.models import StorageFormat
from drivescape.zones.engines.base import Engine
from drivescape.zones.engines.belief_engine import BeliefEngine
from drivescape.zones.engines.beliefs import PrecomputedBeliefs
from drivescape.zones.engines.registry import make_engine
from drivescape.zones.engines.settings import ENGINE_NAMES, TrainSettings
from drivescape.zones.experiments.dataset import Dataset
from drivescape.zones.model import TrainedEngine
from drivescape.zones.training.examples import Examples

_INDEX_FORMAT = StorageFormat(
    "directory of engines", "drivescape train", version=None, file="models.json"
)


def get_engine_inputs(engine: Engine, dataset: Dataset) -> Floats | Examples:
    """Return the inputs that `engine` requires, for every sample of `dataset`."""
    return dataset.counts if engine.uses_poi_counts else dataset.examples


def train_models(
    dataset: Dataset,
    settings: TrainSettings,
    jobs: int | None = None,
    precomputed: PrecomputedBeliefs | None = None,
) -> Iterator[TrainedEngine]:
    """Fit each engine on the training split, and yield it. Results do not depend on `jobs`."""
    is_training = ~dataset.is_test
    if not is_training.any():
        return
    labels = dataset.labels[is_training]
    # The MLPs are the slowest to train, so they are scheduled first.
    names = sorted(set(settings.engines), key=lambda name: (not name.startswith("mlp"), name))
    workers = Parallel(
        min(jobs or cpu_count(), len(names)), return_as="generator_unordered", batch_size=1
    )
    engines = [make_engine(name, settings, dataset.label_names) for name in names]
    tasks = (
        delayed(_fit_engine)(
            engine, get_engine_inputs(engine, dataset)[is_training], labels, precomputed
        )
        for engine in engines
    )
    for engine in workers(tasks):
        yield TrainedEngine(engine, dataset.label_names, dataset.categories)


def _fit_engine(
    engine: Engine, inputs: Any, labels: Bools, precomputed: PrecomputedBeliefs | None
) -> Engine:
    with threadpool_limits(1):
        if isinstance(engine, BeliefEngine):
            return engine.fit(inputs, labels, precomputed)
        return engine.fit(inputs, labels)


class _ModelIndex(StrictModel):
    """The content of models.json."""

    engines: list[str]
    training_digest: str


@begin_transaction()
def save_models(models: list[TrainedEngine], dataset: Dataset, directory: Path) -> None:
    """Write a subdirectory for each of `models`, and an index with a hash of the training data."""
    for model in models:
        model.save(directory / model.engine.name)
    names = sorted((model.engine.name for model in models), key=ENGINE_NAMES.index)
    index = _ModelIndex(engines=names, training_digest=dataset.hash_training_data())
    _INDEX_FORMAT.save(directory, index.model_dump())


def load_models(dataset: Dataset, directory: Path) -> list[TrainedEngine]:
    """Load the models in `directory`. They must be trained on the training split of `dataset`."""
    with _INDEX_FORMAT.open_description(directory) as stored:
        index = _ModelIndex.model_validate(stored)
    if index.training_digest != dataset.hash_training_data():
        raise DrivescapeError(
            f"The models in {directory} were trained on other samples, which may include this "
            "test split. Run `drivescape train` on these features first."
        )
    return [TrainedEngine.load(directory / name) for name in index.engines]
