"""Zone accuracy on the model-labelled sections of held-out regions, for docs/zones.md.

python benchmarks/zones.py data --shared ../shared --work build/surveys [--tables regions ...]

`data` has the outputs of a DVC run over the labelled regions, up to the stage `features`.
"""

import argparse
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from threadpoolctl import threadpool_limits

from drivescape import RoadMap, RoadZones, ZoneModel
from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.matching.settings import MatchSettings
from drivescape.storage.contracts.zone_features import PAIR_FEATURES, POI_FEATURES, WINDOW_FEATURES
from drivescape.storage.contracts.zone_samples import SAMPLE_LINKS, SAMPLES
from drivescape.zones.engines.registry import make_engine
from drivescape.zones.engines.settings import PAPER_ENGINES, TrainSettings
from drivescape.zones.experiments.dataset import Dataset
from drivescape.zones.features.poi_index import build_poi_index
from drivescape.zones.features.windows import build_section_windows
from drivescape.zones.labels import Labels
from drivescape.zones.road_zones import label_sections
from drivescape.zones.training.cross_validation import (
    LabelPredictions,
    cross_validate_zone_model,
    predict_out_of_fold,
)
from drivescape.zones.training.custom_model import LabelFiles
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.fitting import fit_model
from drivescape.zones.training.metrics import (
    compute_label_scores,
    compute_macro_f1,
    compute_overall_scores,
)
from drivescape.zones.training.poi_dropout import apply_poi_dropout
from drivescape.zones.training.splits import assign_region_folds
from drivescape.zones.training.training_set import (
    DROPOUT_KEEP_FRACTIONS,
)
from markdown_table import print_table
from surveys.files import SurveyFiles, add_directory_arguments
from surveys.training_data import TrainingData

# With 12 folds and 144 pairs of widths, the paper's engines would train for hours.
COMPARISON_FOLD_COUNT = 4
REDUCED_SEARCH = TrainSettings.model_validate({"mlp": {"widths": [5, 15, 25]}})
BOOTSTRAP_RESAMPLE_COUNT = 2000
BIN_EDGES = np.array([0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1])
DROPOUT_SEED = 1  # training uses other seeds

EUROPEAN_REGIONS = (
    *("andorra", "boeblingen", "helsinki", "herrenberg-region", "isle-of-man", "las-palmas"),
    *("london-center", "monaco", "munich-center", "newport-wales", "oslo-center"),
)

# The search space of the radius rule, and the POI categories that it counts for each label.
RULE_RADII_M = (20, 30, 40, 50, 75, 100, 130)
RULE_MIN_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
RULE_CATEGORY_PATTERNS = {
    "shopping_zone": ".*_shop|.*_store|mall|market|supermarket|bakery|jeweller|optician|florist",
    "tourist_zone": "museum|castle|cathedral|attraction|monument|zoo_or_theme_park|viewpoint",
    "public_station": "(rail|metro|bus)_station|station_.*|.*_terminal",
    "motor_service_area": "fuel|motorway_services|rest_area|car_wash|car_repair|car_parts",
    "security_zone": "police|prison|courthouse|border_post|military|embassy|seat_of_government",
}


class ZoneBenchmark:
    """The labelled data set, and cached out-of-fold models and predictions for it."""

    def __init__(
        self, data_directory: Path, training_data: TrainingData, cache_directory: Path | None
    ) -> None:
        self.data_directory = data_directory
        self.training_data = training_data
        self.cache_directory = cache_directory
        self.dataset = Dataset.from_directory(data_directory / "features")
        self.label_names = self.dataset.label_names
        self.truth = self.dataset.labels
        self.regions = self.dataset.examples.regions
        self.sample_ids = self.dataset.samples["sample_id"].to_pylist()
        self.area_folds = assign_region_folds(self.dataset.training_set)
        self.comparison_folds = assign_region_folds(
            self.dataset.training_set, COMPARISON_FOLD_COUNT
        )
        self.maps = {region: data_directory / "map" / region for region in self.dataset.regions}

    @cached_property
    def models(self) -> dict[str, ZoneModel]:
        """By region, a model fitted like the pretrained one but without the region's area."""
        return {region: self.training_data.fit_without(region) for region in self.maps}

    @cached_property
    def label_only_models(self) -> dict[str, ZoneModel]:
        """The equivalent of `models` without the surveys."""
        return {region: self.training_data.fit_labels_without(region) for region in self.maps}

    @cached_property
    def predictions(self) -> LabelPredictions:
        """The out-of-fold predictions of `models`."""
        return self.predict_by_region(self.models, self.dataset.examples)

    @cached_property
    def label_rows(self) -> pd.DataFrame:
        """The rows of the label files, in the order of the data set."""
        paths = [self.data_directory / "labels" / f"{region}.csv" for region in self.maps]
        return pd.concat(map(pd.read_csv, paths)).set_index("sample_id").loc[self.sample_ids]

    def predict_by_region(
        self, models: dict[str, ZoneModel], examples: Examples
    ) -> LabelPredictions:
        """Predict each of `examples` with the entry of `models` for its region."""
        confidence = np.zeros((len(examples), len(self.label_names)))
        predicted = np.zeros(confidence.shape, bool)
        for region, model in models.items():
            rows = examples.regions == region
            confidence[rows] = examples[rows].compute_probabilities(model)
            predicted[rows] = confidence[rows] >= model.thresholds
        return LabelPredictions(confidence, predicted)

    def cross_validate_engine(self, name: str, radius_m: float | None = None) -> LabelPredictions:
        """Cross-validate a paper engine, on the POIs within `radius_m` if that is set."""
        dataset = self.dataset
        if radius_m:
            pairs = dataset.encounters.filter(pc.field("distance_m") <= radius_m)
            keys = ["region", "sample_id", "category"]
            counts = pairs.group_by(keys).aggregate([([], "count_all")])
            dataset = replace(dataset, poi_counts=counts.rename_columns({"count_all": "count"}))

        def predict_fold(mask: Bools) -> LabelPredictions:
            counts = dataset.with_split(mask).counts
            engine = make_engine(name, REDUCED_SEARCH).fit(counts[~mask], self.truth[~mask])
            return LabelPredictions(
                engine.predict_proba(counts[mask]), engine.predict(counts[mask])
            )

        suffix = f"-{radius_m}m" if radius_m else ""
        path = self.cache_directory and self.cache_directory / f"{name}{suffix}.npz"
        if path and path.is_file():
            with np.load(path) as arrays:
                return LabelPredictions(**arrays)
        predictions = predict_out_of_fold(self.comparison_folds, predict_fold)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, **predictions._asdict())
        return predictions

    def cross_validate_radius_rule(self, *, by_access_link: bool = False) -> LabelPredictions:
        """Cross-validate a minimum POI count within a radius, both tuned for each label.

        With `by_access_link`, POIs are selected by their access link and not by a radius.
        """
        pairs = self.dataset.encounters.to_pandas()
        sections = pd.Index(self.sample_ids).get_indexer(pairs["sample_id"])
        category_masks = [
            pairs["category"].str.fullmatch(RULE_CATEGORY_PATTERNS[name])
            for name in self.label_names
        ]
        if by_access_link:
            distance_masks = [pairs["on_access_link"] > 0]
        else:
            distance_masks = [pairs["distance_m"] <= radius_m for radius_m in RULE_RADII_M]
        counts = [
            np.column_stack(
                [np.bincount(sections, mask & is_near, len(self.truth)) for mask in category_masks]
            )
            for is_near in distance_masks
        ]
        rules = np.array([count >= minimum for count, minimum in product(counts, RULE_MIN_COUNTS)])

        def predict_fold(mask: Bools) -> LabelPredictions:
            best_rules = np.argmax([self.compute_label_f1(rule, ~mask) for rule in rules], axis=0)
            predicted = rules[best_rules, :, np.arange(len(self.label_names))].T[mask]
            return LabelPredictions(predicted.astype(float), predicted)

        return predict_out_of_fold(self.comparison_folds, predict_fold)

    def cross_validate_context(
        self, zeroed_features: Iterable[str] = (), pair_filter: pc.Expression = True
    ) -> LabelPredictions:
        """Cross-validate the zone model without `zeroed_features`, on pairs in `pair_filter`."""
        tables = {
            "surroundings": self.dataset.surroundings,
            "encounters": self.dataset.encounters.filter(pc.scalar(True) & pair_filter),
        }
        for name, feature in product(tables, zeroed_features):
            if (column := tables[name].schema.get_field_index(feature)) >= 0:
                zeros = np.zeros(len(tables[name]))
                tables[name] = tables[name].set_column(column, feature, [zeros])
        training_set = replace(self.dataset, **tables).training_set
        return cross_validate_zone_model(training_set, self.comparison_folds)

    def compute_label_f1(self, predicted: Bools, rows: Bools | slice = slice(None)) -> list[float]:
        """Return the F1 of each label on `rows`."""
        return [scores.f1 for scores in compute_label_scores(self.truth[rows], predicted[rows])]

    def format_macro_f1(self, predicted: Bools) -> str:
        """Format the macro F1 with its 95% interval, from a bootstrap over areas."""
        area_rows = [np.flatnonzero(self.area_folds == area) for area in np.unique(self.area_folds)]
        shape = (BOOTSTRAP_RESAMPLE_COUNT, len(area_rows))
        resamples = (
            np.concatenate([area_rows[area] for area in areas])
            for areas in np.random.default_rng(0).integers(len(area_rows), size=shape)
        )
        scores = [compute_macro_f1(self.truth[rows], predicted[rows]) for rows in resamples]
        low, high = np.percentile(scores, [2.5, 97.5])
        return f"{compute_macro_f1(self.truth, predicted):.3f} ({low:.2f} to {high:.2f})"

    def read_matched_samples(self, region: str) -> tuple[pa.Table, pa.Table]:
        """Read the SAMPLES and SAMPLE_LINKS tables of `region`."""
        directory = self.data_directory / "samples" / region
        return SAMPLES.read_table(directory), SAMPLE_LINKS.read_table(directory)


def assign_bins(confidence: Floats) -> Ints:
    return np.digitize(confidence.ravel(), BIN_EDGES[1:-1])


def format_scores(scores: Iterable[float]) -> list[str]:
    return [f"{score:.2f}" for score in scores]


def print_engine_comparison(benchmark: ZoneBenchmark) -> None:
    predictions = {name: benchmark.cross_validate_engine(name) for name in PAPER_ENGINES} | {
        "radius rule": benchmark.cross_validate_radius_rule(),
        "context": benchmark.cross_validate_context(),
        "the pretrained model's method": benchmark.predictions,
    }
    rows = []
    for name, (confidence, predicted) in predictions.items():
        errors = (confidence - benchmark.truth).ravel()
        calibration_error = np.abs(np.bincount(assign_bins(confidence), errors)).sum() / len(errors)
        overall_f1 = compute_overall_scores(benchmark.truth, predicted).f1
        scores = format_scores([*benchmark.compute_label_f1(predicted), overall_f1])
        macro_f1 = benchmark.format_macro_f1(predicted)
        rows.append([name, macro_f1, *scores, np.mean(errors**2), calibration_error])
    print_table(["Engine", "Macro F1", *benchmark.label_names, "Overall F1", "Brier", "ECE"], rows)


def print_region_scores(benchmark: ZoneBenchmark) -> None:
    """Print F1 by group of regions. A label marked `unsure` is excluded from its column only."""
    predicted = benchmark.predictions.predicted
    unsure = benchmark.label_rows["unsure"].fillna("")
    is_certain = np.column_stack([~unsure.str.contains(name) for name in benchmark.label_names])
    in_europe = np.isin(benchmark.regions, EUROPEAN_REGIONS)
    groups = {"All": np.ones_like(in_europe), "Europe": in_europe, "Elsewhere": ~in_europe}
    rows = []
    for name, in_group in groups.items():
        for suffix, mask in (("", True), (", without `unsure`", is_certain)):
            pair = ((benchmark.truth & mask)[in_group], (predicted & mask)[in_group])
            label_f1 = format_scores(scores.f1 for scores in compute_label_scores(*pair))
            rows.append([name + suffix, compute_macro_f1(*pair), *label_f1])
    label_only = benchmark.predict_by_region(
        benchmark.label_only_models, benchmark.dataset.examples
    ).predicted
    label_f1 = format_scores(benchmark.compute_label_f1(label_only))
    rows.append(
        ["All, without the surveys", compute_macro_f1(benchmark.truth, label_only), *label_f1]
    )
    print_table(["Regions", "Macro F1", *benchmark.label_names], rows)
    cells = []
    for region in benchmark.maps:
        mask = benchmark.regions == region
        cells.append(f"{region} {compute_macro_f1(benchmark.truth[mask], predicted[mask]):.2f}")
    print(", ".join(cells), end="\n\n")


def print_calibration(benchmark: ZoneBenchmark) -> None:
    confidence, predicted = benchmark.predictions
    truth = benchmark.truth
    bins = assign_bins(confidence)
    rows = []
    for index, edges in enumerate(pairwise(BIN_EDGES)):
        means = [values.ravel()[bins == index].mean() for values in (confidence, truth)]
        rows.append(["{:g} to {:g}".format(*edges), (bins == index).sum(), *means])
    print_table(["Probability", "Predictions", "Mean probability", "Fraction positive"], rows)

    is_random = (benchmark.label_rows["stratum"] == "anywhere").to_numpy()
    is_negative = ~truth & is_random[:, None]
    rows = []
    for index, scores in enumerate(compute_label_scores(truth, predicted)):
        negatives = is_negative[:, index].sum()
        false_positives = (predicted & is_negative)[:, index].sum()
        rate = f"{false_positives / negatives:.1%} ({false_positives} of {negatives})"
        rows.append(
            [benchmark.label_names[index], scores.precision, scores.recall, scores.f1, rate]
        )
    print_table(["Label", "Precision", "Recall", "F1", "False positives on `anywhere`"], rows)


def print_ablation(benchmark: ZoneBenchmark) -> None:
    non_distance = [name for name in PAIR_FEATURES if name not in ("distance_m", "crowded_m")]
    run_rule = benchmark.cross_validate_radius_rule
    run_context = benchmark.cross_validate_context
    variants = {
        f"{name}, POIs {f'within {radius_m} m' if radius_m else 'by access link'}": (
            benchmark.cross_validate_engine(name, radius_m)
        )
        for name, radius_m in product(("svm-linear", "mlp-unified"), (None, 30, 100))
    } | {
        "radius rule, POIs by access link": run_rule(by_access_link=True),
        "radius rule, POIs within a tuned radius": run_rule(),
        "context, POIs by access link": run_context(pair_filter=pc.field("on_access_link") > 0),
        "context, POIs within 130 m, by distance alone": run_context(non_distance),
        "context, both": run_context(),
        "context, both, without POI features": run_context(POI_FEATURES),
        "context, both, without window features": run_context([*WINDOW_FEATURES, "crowded_m"]),
    }
    rows = [
        [name, benchmark.format_macro_f1(result.predicted)] for name, result in variants.items()
    ]
    print_table(["Variant", "Macro F1"], rows)


def print_inference_modes(benchmark: ZoneBenchmark) -> None:
    """Print the F1 of each way to query `RoadZones`, with each region's out-of-fold model."""
    modes = ("`zones --samples`", "Majority of link segments", "`around` the midpoint")
    predictions = np.zeros((len(modes), *benchmark.truth.shape), bool)
    for region, model in benchmark.models.items():
        mask = benchmark.regions == region
        sample_ids = np.array(benchmark.sample_ids)[mask]
        predictions[:, mask] = predict_with_each_mode(benchmark, region, sample_ids, model)
    rows = [
        [
            mode,
            compute_macro_f1(benchmark.truth, predicted),
            *format_scores(benchmark.compute_label_f1(predicted)),
        ]
        for mode, predicted in zip(modes, predictions, strict=True)
    ]
    print_table(["Inference mode", "Macro F1", *benchmark.label_names], rows)


def predict_with_each_mode(
    benchmark: ZoneBenchmark, region: str, sample_ids: Sequence[str], model: ZoneModel
) -> list[Bools]:
    """Predict `sample_ids` as sections, by length-weighted segment vote, and at the midpoint."""
    names = benchmark.label_names
    zones = RoadZones(benchmark.maps[region], model)
    samples, links = benchmark.read_matched_samples(region)
    sections = label_sections(zones, samples, links).to_pandas()
    sections = sections.set_index("sample_id").loc[sample_ids]
    segments = zones.table(links["link_id"].to_numpy()).to_pandas()
    pairs = links.to_pandas().merge(segments, on="link_id", suffixes=("_driven", ""))
    low_m, high_m = np.sort(pairs[["start_m_driven", "end_m_driven"]], axis=1).T
    overlap_m = (np.minimum(high_m, pairs["end_m"]) - np.maximum(low_m, pairs["start_m"])).clip(0)
    votes = (pairs[names] - 0.5).mul(overlap_m, axis=0).groupby(pairs["sample_id"]).sum()
    lines = shapely.from_wkb(sections["geometry"])
    midpoints = shapely.line_interpolate_point(lines, 0.5, normalized=True)
    at_midpoint = zones.around(*shapely.get_coordinates(midpoints).T) >= model.thresholds
    return [sections[names].to_numpy(), votes.loc[sample_ids].to_numpy() >= 0, at_midpoint]


def print_dropout_scores(benchmark: ZoneBenchmark) -> None:
    rows = []
    for uniform, fraction in [(False, 1), *product((False, True), DROPOUT_KEEP_FRACTIONS)]:
        examples = Examples.from_batches(
            [
                extract_dropout_examples(benchmark, region, fraction, uniform)
                for region in benchmark.maps
            ]
        )
        predicted = benchmark.predict_by_region(benchmark.models, examples).predicted
        scores = [
            compute_macro_f1(benchmark.truth, predicted),
            *benchmark.compute_label_f1(predicted),
        ]
        rows.append([f"{fraction:g}{', uniform' * uniform}", *format_scores(scores)])
    print_table(["Fraction kept", "Macro F1", *benchmark.label_names], rows)


def extract_dropout_examples(
    benchmark: ZoneBenchmark, region: str, keep_fraction: float, uniform: bool
) -> Examples:
    """Extract the matched sections of `region` from its map after POI dropout."""
    roads = RoadMap.load(benchmark.maps[region])
    samples, links = benchmark.read_matched_samples(region)
    samples = samples.filter(pc.field("status") == "matched").sort_by("sample_id")
    index = build_poi_index(apply_poi_dropout(roads, keep_fraction, DROPOUT_SEED, uniform=uniform))
    windows = build_section_windows(samples, links, roads).select_middle_windows()
    return Examples.from_windows(region, roads.graph, index, windows)


def print_custom_label_scores(benchmark: ZoneBenchmark) -> None:
    """Print precision and recall by length for a school zone, defined as 50 m around a school."""
    rows = []
    for region in ("herrenberg-region", "newport-wales", "yuma"):
        roads = RoadMap.load(benchmark.maps[region])
        segments = RoadZones(roads).table()
        truth = compute_school_distances_m(roads, shapely.from_wkb(segments["geometry"])) <= 50
        length_m = segments["end_m"].to_numpy() - segments["start_m"].to_numpy()
        lines = shapely.from_wkb(roads.links["geometry"])
        lines = lines[abs(roads.links["length_m"].to_numpy() - 135) < 65]
        distance_m = compute_school_distances_m(roads, lines)
        cells = []
        for label_count in (10, 40, 100):
            scores = []
            for seed in range(3):
                labels = sample_school_labels(lines, distance_m, label_count, seed)
                files = LabelFiles({Path("schools"): labels}, {}, {region: benchmark.maps[region]})
                model = fit_model(files.build_training_set(None, MatchSettings())[0])
                predicted = RoadZones(roads, model).pieces().is_positive[:, 0]
                totals_m = np.array([length_m[predicted].sum(), length_m[truth].sum()])
                scores.append(length_m[predicted & truth].sum() / totals_m)
            cells.append("{:.2f} / {:.2f}".format(*np.mean(scores, axis=0)))
        rows.append([region, *cells])
    print_table(["Precision / recall", "10 labels", "40 labels", "100 labels"], rows)


def compute_school_distances_m(roads: RoadMap, lines: Geometries) -> Floats:
    """Return the distance from the midpoint of each of `lines` to the nearest school."""
    schools = shapely.from_wkb(roads.pois.filter(pc.field("category") == "school")["geometry"])
    tree = shapely.STRtree(shapely.transform(schools, roads.projection.to_xy))
    projected_lines = shapely.transform(lines, roads.projection.to_xy)
    midpoints = shapely.line_interpolate_point(projected_lines, 0.5, normalized=True)
    return tree.query_nearest(midpoints, return_distance=True, all_matches=False)[1]


def sample_school_labels(lines: Geometries, distance_m: Floats, count: int, seed: int) -> Labels:
    """Sample `count` lines: half positives, a quarter at 80 to 200 m, and a quarter farther."""
    rng = np.random.default_rng(seed)
    strata = np.digitize(distance_m, [50, 80, 200])
    sizes = {0: count // 2, 2: count // 4, 3: (count + 3) // 4}
    rows = np.concatenate(
        [
            rng.permutation(np.flatnonzero(strata == stratum))[:size]
            for stratum, size in sizes.items()
        ]
    )
    return Labels(list(map(str, rows)), lines[rows], {"school": strata[rows] == 0})


TABLE_PRINTERS = {
    "engines": print_engine_comparison,
    "regions": print_region_scores,
    "calibration": print_calibration,
    "ablation": print_ablation,
    "served": print_inference_modes,
    "thinning": print_dropout_scores,
    "own": print_custom_label_scores,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLE_PRINTERS, default=[*TABLE_PRINTERS])
    parser.add_argument(
        "--resume",
        type=Path,
        help="cache directory for the paper engines' predictions; clear it after any change",
    )
    add_directory_arguments(parser)
    options = parser.parse_args()
    training_data = TrainingData(SurveyFiles(options.shared / "data", options.work))
    benchmark = ZoneBenchmark(options.data, training_data, options.resume)
    for name in options.tables:
        TABLE_PRINTERS[name](benchmark)


if __name__ == "__main__":
    try:
        with threadpool_limits(1):
            main()
    except DrivescapeError as error:
        sys.exit(f"Error: {error}")
