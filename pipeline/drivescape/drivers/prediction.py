"""Training a driver model or applying a trained one, and predicting the score of every slot."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Float32s, select_rows
from drivescape.core.errors import DrivescapeError, format_install_command
from drivescape.core.progress import report_progress
from drivescape.drivers.diagnostics import describe_excluded_data, describe_model_limitations
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.fleet_scan import FleetScan
from drivescape.drivers.model import DriverModel, compute_slot_features, train_driver_model
from drivescape.drivers.score.targets import TargetScores
from drivescape.drivers.score.validation import ScorePredictions
from drivescape.drivers.settings import DriverSettings
from drivescape.traces.identity import format_id_list

_PTARL_MODULE = "drivescape.drivers.embed.ptarl"  # raises DrivescapeError on import without torch
_MIN_PTARL_DRIVERS = 3
_MIN_SCORED_DRIVERS = 4
_MAX_INTERVAL_TO_STEP_RATIO = 1.25


class ModelOutput(NamedTuple):
    """A model with its embeddings and predictions for all slots."""

    model: DriverModel
    settings: DriverSettings  # of this run, with `ptarl.enabled` resolved
    embeddings: Float32s
    predictions: ScorePredictions
    is_in_sample: Bools  # by driver: whether the prediction depends on the driver's target score
    warnings: list[str]


def check_training_settings(settings: DriverSettings, *, has_scores: bool) -> None:
    """Raise DrivescapeError if `settings` cannot be applied. Call it before measuring traces."""
    if settings.compare and settings.ptarl.enabled is False:
        raise DrivescapeError(
            "compare (--compare) evaluates PTARL, but ptarl.enabled is False (--no-ptarl). "
            "Omit one of the two."
        )
    if settings.compare or settings.ptarl.enabled:
        import_module(_PTARL_MODULE)
    if settings.compare and not has_scores:
        raise DrivescapeError(
            "compare (--compare) evaluates predicted scores, so it cannot take effect without "
            "scores (--scores). Pass scores, or omit compare."
        )


def train_and_predict(
    measurements: FleetMeasurements,
    scan: FleetScan,
    targets: TargetScores | None,
    settings: DriverSettings,
) -> ModelOutput:
    """Train a model on all drivers. The drivers in `targets` are scored out of fold."""
    if targets:
        _check_targets(targets)
    settings, warnings = _resolve_ptarl_enabled(settings, measurements, scan)
    predictions = ScorePredictions.from_slot_count(len(measurements.slots.driver))
    if targets:
        predictions.run_cross_validation(measurements, targets, settings)
    driver_count = len(measurements.fleet.driver_ids)
    with report_progress("Training"):
        model, features = train_driver_model(
            measurements, targets, np.ones(driver_count, bool), settings
        )
    if model.scorer:
        predictions.score_slots(model.scorer, features, np.isnan(predictions.score))
    return ModelOutput(
        model=model,
        settings=settings,
        embeddings=features.embeddings,
        predictions=predictions,
        is_in_sample=np.zeros(driver_count, bool),
        warnings=warnings,
    )


def apply_model(
    model: DriverModel, measurements: FleetMeasurements, scan: FleetScan, settings: DriverSettings
) -> ModelOutput:
    """Embed and score all slots. Traces sparser than the training data of `model` get no score."""
    fleet = measurements.fleet
    features = compute_slot_features(model, measurements)
    is_in_sample = model.scored_drivers.has_ids(fleet.driver_ids.to_pylist())
    warnings = describe_model_limitations(model, measurements, is_in_sample)
    predictions = ScorePredictions.from_slot_count(len(measurements.slots.driver))
    if model.scorer:
        is_too_sparse = scan.interval_s > _MAX_INTERVAL_TO_STEP_RATIO * model.max_step_s
        is_too_sparse &= measurements.is_measured
        predictions.score_slots(model.scorer, features, ~is_too_sparse[measurements.slots.trace])
        if is_too_sparse.any():
            warnings.append(
                f"No scores for {format_id_list(fleet.trace_ids.filter(is_too_sparse))}: the model "
                f"was trained on sampling intervals of at most {model.max_step_s:g} s. Train a "
                "model on traces with a similar interval."
            )
    return ModelOutput(
        model=model,
        settings=settings,
        embeddings=features.embeddings,
        predictions=predictions,
        is_in_sample=is_in_sample,
        warnings=warnings,
    )


def drop_unpredicted_targets(
    targets: TargetScores | None, output: ModelOutput, measurements: FleetMeasurements
) -> TargetScores | None:
    """Return `targets` without the rows in which the scorer left a slot unscored."""
    if not (targets and output.model.scorer):
        return targets
    predicted = targets.build_pooling_matrix(measurements) @ output.predictions.score
    return select_rows(targets, np.isfinite(predicted))


def evaluate_predictions(
    targets: TargetScores | None, output: ModelOutput, measurements: FleetMeasurements
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the overall and the robustness metrics on the out-of-sample `targets`, if any."""
    if targets and output.model.scorer:
        test_targets = select_rows(targets, ~output.is_in_sample[targets.driver])
        if len(test_targets.score):
            return output.predictions.evaluate_methods(measurements, test_targets)
    return {}, {}


def _check_targets(targets: TargetScores) -> None:
    """Raise DrivescapeError if `targets` cover too few drivers or are constant."""
    driver_count = len(np.unique(targets.driver))
    if driver_count < _MIN_SCORED_DRIVERS:
        raise DrivescapeError(
            f"Too few scored drivers: scores (--scores) must cover at least {_MIN_SCORED_DRIVERS} "
            f"measured drivers for cross-validation, got {driver_count}. Add scores and check "
            "their ids, or omit scores."
        )
    if not np.ptp(targets.score):
        raise DrivescapeError(
            f"Every score is {targets.score[0]:g}, and a scorer cannot be trained on constant "
            "targets. Pass scores (--scores) that vary, or omit them."
        )


def _resolve_ptarl_enabled(
    settings: DriverSettings, measurements: FleetMeasurements, scan: FleetScan
) -> tuple[DriverSettings, list[str]]:
    """Return `settings` with `ptarl.enabled` set, and a warning if PTARL is unavailable."""
    if settings.ptarl.enabled is False:
        return settings, []
    drivers = np.unique(measurements.slots.driver)
    reason = None
    if len(drivers) < _MIN_PTARL_DRIVERS:
        driver_ids = format_id_list(measurements.fleet.driver_ids.take(drivers))
        reason = (
            f"PTARL requires at least {_MIN_PTARL_DRIVERS} drivers, and only {driver_ids} could "
            "be measured."
        )
        if settings.ptarl.enabled or settings.compare:
            remedy = "Add drivers, or pass a trained model as model (--model)."
            exclusions = describe_excluded_data(measurements, scan)
            raise DrivescapeError(" ".join([f"Too few drivers: {reason}", remedy, *exclusions]))
    else:
        try:
            import_module(_PTARL_MODULE)
        except DrivescapeError:
            reason = f"PTARL requires torch. {format_install_command('torch')}"
    ptarl = settings.ptarl.model_copy(update={"enabled": reason is None})
    warnings = [f"There are no embeddings: {reason}"] if reason else []
    return settings.model_copy(update={"ptarl": ptarl}), warnings
