"""The training data of the pretrained zone model, and models that are fitted without one area."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from drivescape import ZoneModel
from drivescape.core.arrays import Bools
from drivescape.matching.settings import MatchSettings
from drivescape.roads.osm.extracts import load_catalogue
from drivescape.zones.model import SurveyClassifiers
from drivescape.zones.training.custom_model import LabelFiles
from drivescape.zones.training.fitting import fit_model
from drivescape.zones.training.splits import assign_region_folds
from drivescape.zones.training.survey_examples import SurveyExamples, sample_surveys
from drivescape.zones.training.survey_fitting import calibrate_thresholds, fit_survey_classifiers
from surveys.cities import CITY_LOADERS
from surveys.files import SurveyFiles
from surveys.rules import City

LABEL_DIRECTORY = Path(__file__).parents[2] / "data/labels"


class TrainingData:
    """The built-in label files and the surveys.

    An area is held out by the name of one of its cities or labelled regions, and none by None.
    """

    def __init__(self, files: SurveyFiles) -> None:
        self.files = files
        regions = [name for name in load_catalogue() if (LABEL_DIRECTORY / f"{name}.csv").exists()]
        maps = {region: self._build_region_map(region) for region in sorted(regions)}
        label_files = LabelFiles.from_directory(LABEL_DIRECTORY, maps, [], None)
        self.training_set, self.label_digests, _ = label_files.build_training_set(
            None, MatchSettings()
        )
        self._section_folds = assign_region_folds(self.training_set)
        self._label_models: dict[bytes, ZoneModel] = {}
        self._classifiers: dict[str | None, SurveyClassifiers] = {}
        self._models: dict[tuple[bytes, str | None], ZoneModel] = {}

    @cached_property
    def cities(self) -> list[City]:
        return [load_city(self.files) for load_city in CITY_LOADERS]

    @cached_property
    def _survey_examples(self) -> list[tuple[str, SurveyExamples]]:
        """The examples of each training survey, with its area."""
        return [
            (city.area, examples)
            for city in self.cities
            if city.training_surveys
            for examples in sample_surveys(city.name, city.roads, city.training_surveys)
        ]

    def fit_labels_without(self, name: str | None) -> ZoneModel:
        """Fit a model on the label files outside the area of `name`, without any survey."""
        mask = self._select_training_sections(name)
        if (key := mask.tobytes()) not in self._label_models:
            self._label_models[key] = fit_model(self.training_set, mask=mask)
        return self._label_models[key]

    def fit_without(self, name: str | None) -> ZoneModel:
        """Fit a model like the pretrained one, on all the data outside the area of `name`."""
        mask = self._select_training_sections(name)
        held_out_area = self._find_surveyed_area(name)
        if (key := (mask.tobytes(), held_out_area)) not in self._models:
            surveys = [survey for area, survey in self._survey_examples if area != held_out_area]
            model = self.fit_labels_without(name)
            if held_out_area not in self._classifiers:
                self._classifiers[held_out_area] = fit_survey_classifiers(surveys, model.labels)
            model = replace(model, surveys=self._classifiers[held_out_area])
            self._models[key] = calibrate_thresholds(model, surveys, self.training_set, mask)
        return self._models[key]

    def _find_surveyed_area(self, name: str | None) -> str | None:
        areas = (city.area for city in self.cities if name in (city.name, *city.labelled_regions))
        return next(areas, None)

    def _select_training_sections(self, name: str | None) -> Bools:
        area = self._find_surveyed_area(name)
        regions = [
            region for city in self.cities if city.area == area for region in city.labelled_regions
        ]
        is_held_out = np.isin(self.training_set.section_examples.regions, [name or "", *regions])
        return ~np.isin(self._section_folds, self._section_folds[is_held_out])

    def _build_region_map(self, region: str) -> Path:
        (extract,) = self.files.shared_directory.glob(f"osm/{region}.osm.*")
        return self.files.build_map(region, f"osm/{extract.name}")
