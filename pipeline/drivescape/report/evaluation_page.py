"""The HTML report of `drivescape evaluate`, with a map of each region's labelled road sections."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveInt

from drivescape.core.settings import Settings
from drivescape.report.base_map import build_base_map, extract_vertices
from drivescape.report.pages import Page, render_page
from drivescape.report.search_plots import build_mlp_heat_maps, build_svm_heat_maps
from drivescape.roads.road_map import RoadMap
from drivescape.zones.engines.base import MIN_EXAMPLES
from drivescape.zones.experiments.evaluation import (
    PREDICT_NOTHING,
    PUBLISHED_MACRO,
    PUBLISHED_OVERALL,
    TIMED_SAMPLES,
    Evaluation,
)

_SECTION_SCHEMA = pa.schema(
    {
        "region": pa.string(),
        "id": pa.string(),
        "split": pa.string(),  # null if the section is unmatched
        "geometry": pa.binary(),
        "true_labels": pa.list_(pa.int64()),  # label indices
        "predictions": pa.list_(pa.list_(pa.int64())),  # label indices by engine
    }
)


class ReportSettings(Settings):
    """Size limits of the evaluation report."""

    section = "evaluate"

    max_links_per_map: PositiveInt = 30_000


def build_evaluation_page(
    evaluation: Evaluation, maps_directory: Path | None, settings: ReportSettings
) -> Page:
    """Return a page with the paper's tables and heat maps for `evaluation`, and region maps."""
    dataset = evaluation.dataset
    positive_counts = zip(
        dataset.labels[~dataset.is_test].sum(axis=0),
        dataset.labels[dataset.is_test].sum(axis=0),
        strict=True,
    )
    mapped_regions, tables = _build_region_tables(
        evaluation, maps_directory, settings.max_links_per_map
    )
    engines = list(evaluation.results)
    best_engine = max(engines, key=lambda name: evaluation.scorecards[name].macro.f1, default=None)
    sections_with_pois = dataset.poi_counts.group_by(["region", "sample_id"]).aggregate([])
    config = {
        "regions": mapped_regions,
        "engines": engines,
        "labels": list(dataset.label_names),
        "best_engine_index": engines.index(best_engine) if best_engine else 0,
    }
    return render_page(
        "evaluation",
        tables,
        config,
        best_engine=best_engine,
        regions=dataset.regions,
        label_names=dataset.label_names,
        positive_counts=list(positive_counts),
        unmatched=dataset.unmatched.to_pylist(),
        no_poi_count=dataset.samples.num_rows - sections_with_pois.num_rows,
        metrics=evaluation.get_metrics(),
        results=evaluation.results,
        scorecards=evaluation.scorecards,
        baseline=PREDICT_NOTHING,
        published={"overall": PUBLISHED_OVERALL, "macro": PUBLISHED_MACRO},
        min_examples=MIN_EXAMPLES,
        timed_samples=TIMED_SAMPLES,
        svm_heat_maps=build_svm_heat_maps(evaluation),
        mlp_heat_maps=build_mlp_heat_maps(evaluation),
        has_maps=bool(mapped_regions),
    )


def _build_region_tables(
    evaluation: Evaluation, maps_directory: Path | None, max_links: int
) -> tuple[list[str], dict[str, pa.Table]]:
    """Return the regions that have roads or sections to draw, and their tables.

    The region at index `n` has the table `sections<n>`, and `roads<n>` from
    `maps_directory/<region>` unless `maps_directory` is None.
    """
    sections = _build_section_table(evaluation)
    regions: list[str] = []
    tables = {}
    for region in evaluation.dataset.regions:
        region_sections = sections.filter(pc.field("region") == region)
        if maps_directory:
            matched_lonlat = extract_vertices(region_sections.filter(pc.field("split").is_valid()))
            roads = RoadMap.load(maps_directory / region, pois=False)
            tables[f"roads{len(regions)}"] = build_base_map(roads, matched_lonlat, max_links)
        if maps_directory or len(region_sections):
            tables[f"sections{len(regions)}"] = region_sections
            regions.append(region)
    return regions, tables


def _build_section_table(evaluation: Evaluation) -> pa.Table:
    """Return the unmatched, training and test sections, with predictions for the test sections."""
    dataset = evaluation.dataset

    def build_row(sample: dict[str, Any], predictions: list[list[int]]) -> dict[str, Any]:
        return {name: sample[name] for name in ("region", "split", "geometry")} | {
            "id": sample["sample_id"],
            "true_labels": np.flatnonzero([sample[name] for name in dataset.label_names]).tolist(),
            "predictions": predictions,
        }

    training_samples = dataset.samples.filter(~dataset.is_test).to_pylist()
    rows = [build_row(sample, []) for sample in dataset.unmatched.to_pylist() + training_samples]
    for index, sample in enumerate(dataset.samples.filter(dataset.is_test).to_pylist()):
        predictions = [
            np.flatnonzero(result.predicted[index]).tolist()
            for result in evaluation.results.values()
        ]
        rows.append(build_row(sample, predictions))
    return pa.Table.from_pylist(rows, _SECTION_SCHEMA)
