"""Zone accuracy on surveys of held-out cities, for docs/surveys.md, and the pretrained model.

python benchmarks/zone_surveys.py scores places   # the tables
python benchmarks/zone_surveys.py fit             # rewrites the pretrained model
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import osmium
from threadpoolctl import threadpool_limits

from drivescape import RoadMap, RoadZones, ZoneModel
from drivescape.core.arrays import Ints
from drivescape.zones.training.metrics import compute_weighted_f1
from drivescape.zones.training.poi_dropout import apply_poi_dropout
from drivescape.zones.training.survey_examples import Survey
from markdown_table import print_table
from surveys.cities import SAN_FRANCISCO_EXTRACT, SAN_FRANCISCO_PLACES
from surveys.files import SurveyFiles, add_directory_arguments
from surveys.rules import City
from surveys.scoring import COUNTED_CATEGORIES, compute_scores, count_pois, predict_survey
from surveys.training_data import TrainingData

PRETRAINED_DIRECTORY = Path(__file__).parents[1] / "pipeline/drivescape/zones/pretrained"
MIN_COUNTS = np.arange(1, 31)
KEEP_FRACTION = 0.25
DROPOUT_SEED = 1  # training uses other seeds


def print_survey_scores(data: TrainingData) -> None:
    """Print each label's scores by survey, on the published maps and after POI dropout."""
    header = ["Survey", "Positive km", "AP", "Count", "Labels only", "F1", "Count", "Labels only"]
    header += ["Precision", "Recall"]
    for title, maps in (
        ("Published maps", {city: city.roads for city in data.cities}),
        ("Clustered dropout", {city: drop_pois_in_clusters(city.roads) for city in data.cities}),
    ):
        for label, rows in score_cities(data, maps).items():
            means = np.mean([values for _, _, values in rows], axis=0)
            cells = [
                [name, positive_km, *(f"{value:.2f}" for value in values)]
                for name, positive_km, values in [*rows, ("Mean", "", means)]
            ]
            print(f"{title}: {label}\n")
            print_table(header, cells)


def drop_pois_in_clusters(roads: RoadMap) -> RoadMap:
    return apply_poi_dropout(roads, KEEP_FRACTION, DROPOUT_SEED, clustered=True)


def score_cities(
    data: TrainingData, maps: dict[City, RoadMap]
) -> dict[str, list[tuple[str, str, list[float]]]]:
    """Return the name, the positive length and the scores of each survey, by label."""
    counted = [
        (city, survey, count_pois(roads, survey))
        for city, roads in maps.items()
        for survey in city.surveys
    ]
    rows = {label: [] for label in COUNTED_CATEGORIES}
    for city, survey, counts in counted:
        other_surveys = [
            (other, other_counts)
            for other_city, other, other_counts in counted
            if other.label == survey.label and other_city.area != city.area
        ]
        model, label_only = (
            compute_scores(
                survey, *predict_survey(RoadZones.get_shared(maps[city], fitted), survey)
            )
            for fitted in (data.fit_without(city.name), data.fit_labels_without(city.name))
        )
        compared = (
            model,
            compute_scores(survey, counts, select_min_count(other_surveys)),
            label_only,
        )
        values = [
            *(scores.average_precision for scores in compared),
            *(scores.f1 for scores in compared),
            *(model.precision, model.recall),
        ]
        positive_km = survey.segments.length_m @ survey.truth / 1000
        rows[survey.label].append((survey.name, f"{positive_km:.0f}", values))
    return rows


def select_min_count(counted_surveys: list[tuple[Survey, Ints]]) -> int:
    """Return the minimum count with the best mean F1 on the surveys, given their POI counts."""
    f1_by_survey = [
        compute_weighted_f1(survey.truth, counts >= MIN_COUNTS[:, None], survey.segments.length_m)
        for survey, counts in counted_surveys
    ]
    return MIN_COUNTS[np.mean(f1_by_survey, axis=0).argmax()]


def print_places_scores(data: TrainingData) -> None:
    """Print what Overture's places add to San Francisco's map, against the city's zoning."""
    city = next(city for city in data.cities if city.name == "San Francisco")
    survey = next(survey for survey in city.surveys if survey.name.endswith("zoning"))
    model = data.fit_without(city.name)
    extract = data.files.get_path(SAN_FRANCISCO_EXTRACT)
    rows = []
    with TemporaryDirectory() as directory:
        extracts = {"All": extract}
        for name, uniform in (("A quarter of the shops", False), ("A quarter of all", True)):
            kept = apply_poi_dropout(city.roads, KEEP_FRACTION, DROPOUT_SEED, uniform=uniform)
            extracts[name] = Path(directory, f"{len(extracts)}.osm.pbf")
            write_without_pois(
                extract, list_poi_ids(city.roads) - list_poi_ids(kept), extracts[name]
            )
        for name, path in extracts.items():
            for places in (None, data.files.get_path(SAN_FRANCISCO_PLACES)):
                roads = RoadMap.from_osm(path, places=places)
                if not roads.links["length_m"].equals(city.roads.links["length_m"]):
                    raise ValueError(f"{path} has other links than the surveyed map.")
                scores = compute_scores(survey, *predict_survey(RoadZones(roads, model), survey))
                count_scores = compute_scores(survey, count_pois(roads, survey), 1)
                cells = (f"{value:.2f}" for value in (*scores, count_scores.average_precision))
                rows.append([name, "Overture" if places else "None", len(roads.pois), *cells])
    print_table(["OSM POIs", "Places", "POIs", "AP", "F1", "Precision", "Recall", "Count AP"], rows)


def list_poi_ids(roads: RoadMap) -> set[tuple[str, int]]:
    """Return the initial of the OSM type, and the id, of each POI."""
    types = (osm_type[0] for osm_type in roads.pois["osm_type"].to_pylist())
    return set(zip(types, roads.pois["osm_id"].to_pylist(), strict=True))


def write_without_pois(extract: Path, poi_ids: set[tuple[str, int]], output_path: Path) -> None:
    """Copy `extract` without the tags of `poi_ids`, except for those that are part of a road."""
    with osmium.SimpleWriter(output_path) as writer:
        objects = osmium.FileProcessor(extract).with_filter(osmium.filter.EmptyTagFilter())
        for item in objects.handler_for_filtered(writer):
            is_road_part = "barrier" in item.tags or (item.is_way() and "highway" in item.tags)
            is_dropped = (item.type_str(), item.id) in poi_ids and not is_road_part
            writer.add(item.replace(tags={}) if is_dropped else item)


def write_pretrained_model(data: TrainingData) -> None:
    # Earlier digests identify projects' old copies of the built-in label files.
    digests = dict.fromkeys([*ZoneModel.pretrained().label_digests, *data.label_digests])
    model = replace(data.fit_without(None), label_digests=tuple(digests))
    model.save(PRETRAINED_DIRECTORY)
    print(f"Wrote {PRETRAINED_DIRECTORY}, with the thresholds {model.thresholds}.")


TASKS = {
    "scores": print_survey_scores,
    "places": print_places_scores,
    "fit": write_pretrained_model,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    add_directory_arguments(parser)
    options = parser.parse_args()
    data = TrainingData(SurveyFiles(options.shared / "data", options.work))
    for name in options.tasks:
        TASKS[name](data)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
