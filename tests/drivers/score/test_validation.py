import numpy as np
import pytest
from sklearn.metrics import ndcg_score, r2_score

from drivescape import assess_drivers
from drivescape.drivers.score.validation import compute_score_metrics
from simulated_fleets import SMALL_PTARL_SETTINGS, to_driver_frame


def test_prediction_is_independent_of_same_drivers_target(small_fleet, assessment):
    scores = small_fleet.scores.to_pandas()
    scores.loc[0, "score"] = -500
    result = assess_drivers(small_fleet.traces, scores=scores, settings=SMALL_PTARL_SETTINGS)
    differences = (to_driver_frame(result)["score"] - to_driver_frame(assessment)["score"]).abs()
    assert differences.iloc[0] < 1e-9
    assert differences.max() > 1


def test_slot_scores_are_near_target_range_when_targets_are_per_driver(small_fleet, assessment):
    targets = small_fleet.scores["score"].to_numpy()
    slot_scores = assessment.scores["score"].to_numpy()
    assert targets.min() - 25 < slot_scores.min() < slot_scores.max() < targets.max() + 25


def test_compare_evaluates_all_methods_on_pooled_trip_scores(small_fleet):
    true_scores = {row["driver_id"]: row["score"] for row in small_fleet.truth["drivers"]}
    trips = small_fleet.traces.to_pandas()[["driver_id", "trace_id"]].drop_duplicates()
    trips = trips.assign(score=trips["driver_id"].map(true_scores)).set_index("trace_id")
    settings = SMALL_PTARL_SETTINGS.model_copy(update={"compare": True, "folds": 2})
    result = assess_drivers(small_fleet.traces, scores=trips.reset_index(), settings=settings)

    predicted = (
        result.scores.to_pandas()
        .groupby("trace_id")
        .apply(lambda slots: np.average(slots.score, weights=slots.driving_s))
    )
    errors = {name: metrics["square_error"] for name, metrics in result.metrics["scores"].items()}
    assert errors["Default scorer"] == pytest.approx(np.square(predicted - trips["score"]).mean())
    methods = ["PTARL", "Auto-Encoder", "DeepWalk", "LINE", "CNN", "DSV"]
    methods += [f"PTARL, {name}" for name in ("peer only", "temporal only", "probability view")]
    assert all(errors[name] < errors["Mean of the training scores"] for name in methods)
    assert len(set(errors.values())) == len(errors) == 13
    for groups in result.robustness.values():
        assert sum(group["DSV"]["count"] for group in groups.values()) == 48


def test_score_metrics_equal_those_of_scikit_learn():
    actual, noise = np.random.default_rng(0).normal(size=(2, 30))
    metrics = compute_score_metrics(actual, actual + noise)
    assert metrics["r2"] == pytest.approx(r2_score(actual, actual + noise))
    expected_ndcg = ndcg_score([actual - actual.min()], [actual + noise], k=5)
    assert metrics["ndcg_at_5"] == pytest.approx(expected_ndcg)
    assert compute_score_metrics(actual, -actual)["kendall_tau"] == pytest.approx(-1)
    assert compute_score_metrics(np.ones(3), np.arange(3.0))["r2"] is None
