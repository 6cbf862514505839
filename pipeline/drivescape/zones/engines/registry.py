"""Construction of engines by name."""

from collections.abc import Sequence

from drivescape.core.errors import DrivescapeError
from drivescape.zones.engines.base import Engine
from drivescape.zones.engines.context import ContextEngine
from drivescape.zones.engines.fuzzy import FuzzyEngine
from drivescape.zones.engines.mlp import MlpEngine
from drivescape.zones.engines.settings import CONTEXT, ENGINE_NAMES, TrainSettings
from drivescape.zones.engines.svm import SvmEngine

_ENGINE_TYPES_BY_FAMILY: dict[str, type[Engine]] = {
    engine.family: engine for engine in (FuzzyEngine, SvmEngine, MlpEngine)
}


def make_engine(
    name: str, settings: TrainSettings | None = None, label_names: Sequence[str] = ()
) -> Engine:
    """Create an unfitted engine.

    Parameters
    ----------
    name : str
        An engine name, such as "svm-rbf", "fis-gaussian", "mlp-unified" or "context".
    settings : TrainSettings, optional
        Hyperparameters, as in the `train` section of params.yaml. Defaults to `TrainSettings()`.
    label_names : sequence of str, optional
        Names of the label columns. Only "context" uses them, to look up its priors.

    Returns
    -------
    Engine
        A multilabel scikit-learn estimator. Except for "context", its `fit`, `predict` and
        `predict_proba` take a matrix of POI counts with a column for each category.

    Raises
    ------
    DrivescapeError
        If `name` is not an engine name.
    """
    if name not in ENGINE_NAMES:
        raise DrivescapeError(f"name must be one of {', '.join(ENGINE_NAMES)}, got {name!r}.")
    if name == CONTEXT:
        return ContextEngine(label_names, settings)
    family, _, variant = name.partition("-")
    return _ENGINE_TYPES_BY_FAMILY[family](variant, settings)
