import numpy as np

from drivescape.zones.experiments.dataset import pool_regions
from drivescape.zones.training.cross_validation import cross_validate_zone_model
from drivescape.zones.training.splits import assign_region_folds
from synthetic_zones import write_region


def test_out_of_fold_predictions_do_not_depend_on_held_out_labels(tmp_path):
    def predict_confidence(**labels):
        write_region(tmp_path, "a", **labels)
        training_set = pool_regions(tmp_path / "vicinity", "ab").training_set
        return cross_validate_zone_model(training_set, assign_region_folds(training_set)).confidence

    write_region(tmp_path, "b", count=60, seed=1)
    original = predict_confidence()
    relabelled = predict_confidence(shops=np.arange(45) < 9)
    assert (original[:45] == relabelled[:45]).all()
    assert abs(original[45:] - relabelled[45:]).max() > 0.2
