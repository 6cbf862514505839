"""The `train` section of params.yaml."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from drivescape.core.settings import Settings, StrictModel

EngineName = Literal[
    "fis-triangular",
    "fis-trapezoidal",
    "fis-gaussian",
    "fis-combined-gaussian",
    "fis-bell",
    "svm-linear",
    "svm-polynomial",
    "svm-rbf",
    "svm-sigmoid",
    "mlp-independent",
    "mlp-unified",
    "context",
]
ENGINE_NAMES: tuple[EngineName, ...] = get_args(EngineName)
CONTEXT: EngineName = "context"
PAPER_ENGINES = tuple(name for name in ENGINE_NAMES if name != CONTEXT)

_Exponent = Annotated[int, Field(ge=-20, le=20)]


class FuzzySettings(StrictModel):
    """Settings of the genetic searches for rules and for membership functions."""

    max_rules: PositiveInt = 30
    population: int = Field(default=24, ge=4)
    rule_generations: PositiveInt = 50
    tuning_generations: PositiveInt = 500
    patience_generations: PositiveInt = 50


class SvmSettings(StrictModel):
    """Settings of the grid search. C and gamma are specified by their base-10 exponents."""

    c_exponents: tuple[_Exponent, ...] = Field(default=tuple(range(-1, 12)), min_length=1)
    gamma_exponents: tuple[_Exponent, ...] = Field(default=tuple(range(-8, 0)), min_length=1)
    polynomial_degrees: tuple[PositiveInt, ...] = Field(default=(2, 3), min_length=1)
    polynomial_offsets: tuple[float, ...] = Field(default=(0.0, 1.0), min_length=1)
    sigmoid_offsets: tuple[float, ...] = Field(default=(-1.0, 0.0), min_length=1)
    iterations_per_sample: PositiveInt = 100


class MlpSettings(StrictModel):
    """Settings of the layer width search and of the optimiser."""

    widths: tuple[PositiveInt, ...] = Field(default=tuple(range(3, 26, 2)), min_length=1)
    search_epochs: PositiveInt = 1000
    epochs: PositiveInt = 1500
    patience_epochs: PositiveInt = 100
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 0.0005
    learning_rate_divisor: float = Field(default=5.0, ge=1)
    l2: float = Field(default=0.001, ge=0)


class TrainSettings(Settings):
    """The engines to train, and their hyperparameters."""

    section = "train"

    engines: tuple[EngineName, ...] = Field(default=ENGINE_NAMES, min_length=1)
    seed: int = Field(default=0, ge=0)
    folds: int = Field(default=3, ge=2)
    training_beliefs: Literal["in_sample", "out_of_fold"] = "in_sample"
    class_balance: float = Field(default=0.75, ge=0, le=1)
    fuzzy: FuzzySettings = FuzzySettings()
    svm: SvmSettings = SvmSettings()
    mlp: MlpSettings = MlpSettings()
