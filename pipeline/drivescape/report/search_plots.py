"""Hyperparameter search scores, as heat maps and as the CSV files for `dvc plots show`."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Floats
from drivescape.storage.files import write_atomically
from drivescape.zones.engines.mlp import MlpEngine
from drivescape.zones.engines.svm import SvmEngine, list_c_candidates, list_kernel_candidates
from drivescape.zones.experiments.evaluation import Evaluation


class HeatMap(NamedTuple):
    """Cross-validated F1 over a grid of two hyperparameters. NaN marks an unscored point."""

    label: str
    row_values: list[int]
    column_values: list[int]
    f1: Floats
    selected_point: tuple[int, ...]  # one of `row_values` and one of `column_values`

    def iterate_points(self) -> Iterator[tuple[str, int, int, float]]:
        """Yield the label, row value, column value and F1 of each scored point."""
        for row, column in np.argwhere(~np.isnan(self.f1)):
            f1 = float(self.f1[row, column])
            yield self.label, self.row_values[row], self.column_values[column], f1


def build_svm_heat_maps(evaluation: Evaluation) -> list[HeatMap]:
    """Return a heat map of log10 gamma by log10 C for each trained label of `svm-rbf`."""
    if "svm-rbf" not in evaluation.results:
        return []
    model = evaluation.results["svm-rbf"].model
    engine = model.engine
    assert isinstance(engine, SvmEngine)
    settings = engine.resolved_settings.svm
    gamma_exponents = _to_exponents(list_kernel_candidates(engine.variant, settings)[:, 0])
    trained_labels = [
        label
        for label, is_trained in zip(model.labels, engine.is_label_trained_, strict=True)
        if is_trained
    ]
    return [
        HeatMap(
            label=label,
            row_values=gamma_exponents,
            column_values=_to_exponents(list_c_candidates(settings)),
            f1=classifier.search_f1.T,
            selected_point=tuple(_to_exponents(np.array([classifier.kernel[0], classifier.c]))),
        )
        for label, classifier in zip(trained_labels, engine.classifiers_, strict=True)
    ]


def build_mlp_heat_maps(evaluation: Evaluation) -> list[HeatMap]:
    """Return the heat map of first by second hidden width of `mlp-unified`, if it was trained."""
    if "mlp-unified" not in evaluation.results:
        return []
    engine = evaluation.results["mlp-unified"].model.engine
    assert isinstance(engine, MlpEngine)
    widths = sorted(set(engine.resolved_settings.mlp.widths))
    return [
        HeatMap(
            label="all labels",
            row_values=widths,
            column_values=widths,
            f1=network.search_f1,
            selected_point=(len(network.first), len(network.second)),
        )
        for network in engine.classifiers_
    ]


def write_plot_data(evaluation: Evaluation, directory: Path) -> None:
    """Write the CSV files of the DVC plots to `directory`. A plot without data gets a header."""
    _write_csv(
        directory / "engines.csv",
        ("engine", "macro_f1", "overall_f1"),
        [
            (name, scores.macro.f1, scores.overall.f1)
            for name, scores in evaluation.scorecards.items()
        ],
    )
    _write_csv(
        directory / "svm_search.csv",
        ("label", "log10_gamma", "log10_c", "f1"),
        [point for grid in build_svm_heat_maps(evaluation) for point in grid.iterate_points()],
    )
    _write_csv(
        directory / "mlp_search.csv",
        ("label", "first_width", "second_width", "f1"),
        [point for grid in build_mlp_heat_maps(evaluation) for point in grid.iterate_points()],
    )


def _to_exponents(powers_of_ten: Floats) -> list[int]:
    return np.rint(np.log10(powers_of_ten)).astype(int).tolist()


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(
            [round(value, 4) if isinstance(value, float) else value for value in row]
            for row in rows
        )
