"""The risk index: harsh or fast driving relative to other drivers on the same road types.

Each metre has a severity from 0 to 1 in each of `RISK_COMPONENTS`. A component is the ratio of a
driver's severity-weighted distance to the expected one, with the same prior added to both.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaincinv

from drivescape.core.arrays import Floats, Ints, divide_or_fill
from drivescape.core.groups import mark_run_starts, sum_by_group
from drivescape.drivers.measure.road_context import ROAD_TYPE_COUNT, RoadContext, decode_road_types
from drivescape.drivers.measure.samples import Samples
from drivescape.drivers.measure.style_features import MIN_STRONG_HARSHNESS
from drivescape.storage.contracts.drivers import ROAD_CATEGORY_NAMES

_COMPONENT_WEIGHTS = np.array([1.0, 2.0, 1.0, 2.0])
_PRIOR_M = np.array([150.0, 150.0, 150.0, 300.0])
_PRIOR_MANOEUVRE_COUNT = 5  # that `_PRIOR_M` represents
_REFERENCE_WEIGHT = 0.5
_BLOCK_S = 60  # driving in different time blocks is treated as independent
# Drivers are compared within a step class. Above the last bound only speeding is measurable.
_STEP_CLASS_BOUNDS_S = (3.5, 7.0, 30.0)
_STRATUM_COUNT = ROAD_TYPE_COUNT * (len(_STEP_CLASS_BOUNDS_S) + 1)
_INTERVAL_QUANTILES = (0.05, 0.95)

# Severity-weighted metres per kilometre of typical driving, for strata without peers. The values
# are rounded from the enviroCar, DrivePlotR and Go!Track drives. A map-based category has the
# values of the matching speed-based one. Each pair is (longitudinal, lateral): a category gives the
# longitudinal rate and a lateral factor, and a shape a longitudinal factor and the lateral rate.
_REFERENCE_BY_CATEGORY = {
    "motorway": (1.5, 5), "ramp": (15, 3), "main road": (7, 2), "street": (13, 1),
    "fast road": (1.5, 5), "between fast and slow roads": (15, 3), "middling road": (7, 2),
    "slow road": (13, 1),
}  # fmt: skip
_REFERENCE_BY_SHAPE = ((0.9, 0.2), (1.5, 7), (3, 55), (5, 90))
_REFERENCE_SPEEDING = 50  # assumed, not measured


class RiskExposure(NamedTuple):
    """One row per driver and stratum, which is a road type combined with a step class.

    The matrices have a column for each of `RISK_COMPONENTS`.
    """

    driver: Ints
    stratum: Ints
    exposure_m: Floats  # distance on which the component is measurable
    weighted_m: Floats  # severity-weighted distance
    squares_m2: Floats  # sum of each time block's squared `weighted_m`, divided among its strata

    @classmethod
    def from_samples(
        cls,
        driver: Ints,
        samples: Samples,
        context: RoadContext,
        harshness: Floats,
        speed_ratio: Floats,
    ) -> Self:
        """Sum `samples` by `driver` and stratum. `speed_ratio` is the speed over the limit."""
        step_class = np.searchsorted(_STEP_CLASS_BOUNDS_S, samples.step_s)
        resolves_manoeuvres = step_class < len(_STEP_CLASS_BOUNDS_S)
        exposure_m = samples.distance_m[:, None] * np.column_stack(
            [*[resolves_manoeuvres] * harshness.shape[1], context.has_posted_limit]
        )
        severities = [
            (harshness - MIN_STRONG_HARSHNESS) / (1 - MIN_STRONG_HARSHNESS),
            np.fmax(speed_ratio, 1) ** 2 - 1,  # kinetic energy in excess of that at the limit
        ]
        weighted_m = np.clip(np.column_stack(severities), 0, 1) * exposure_m
        block = np.cumsum(mark_run_starts(samples.trace, samples.time_s // _BLOCK_S)) - 1
        squares_m2 = weighted_m * sum_by_group(block, weighted_m, block[-1] + 1)[block]
        keys, group = np.unique(
            driver * _STRATUM_COUNT + step_class * ROAD_TYPE_COUNT + context.road_type,
            return_inverse=True,
        )
        return cls(
            driver=keys // _STRATUM_COUNT,
            stratum=keys % _STRATUM_COUNT,
            exposure_m=sum_by_group(group, exposure_m, len(keys)),
            weighted_m=sum_by_group(group, weighted_m, len(keys)),
            squares_m2=sum_by_group(group, squares_m2, len(keys)),
        )


class RiskIndices(NamedTuple):
    """Risk by driver, or NaN if not measurable. 1 is typical, and 2 is twice the typical rate."""

    estimate: Floats
    lower_bound: Floats
    upper_bound: Floats
    components: Floats


def compute_risk_indices(exposure: RiskExposure, driver_count: int) -> RiskIndices:
    """Return the weighted geometric mean of each driver's components, with a 90% interval.

    The components' errors are correlated, so each bound is the same mean of their bounds.
    """
    exposure_m, weighted_m, expected_m, squares_m2 = (
        sum_by_group(exposure.driver, values, driver_count)
        for values in (
            exposure.exposure_m,
            exposure.weighted_m,
            _compute_expected_m(exposure),
            exposure.squares_m2,
        )
    )
    components = (weighted_m + _PRIOR_M) / (expected_m + _PRIOR_M)
    # The gamma shape is the number of equal time blocks that would have the same variance.
    shape = (weighted_m + _PRIOR_M) ** 2 / (squares_m2 + _PRIOR_M**2 / _PRIOR_MANOEUVRE_COUNT)
    lower_bounds, upper_bounds = (
        components * gammaincinv(shape, quantile) / shape for quantile in _INTERVAL_QUANTILES
    )
    # A component that is unknown for some drivers counts as 1, so that all have the same scale.
    is_known = exposure_m > 0
    weights = _COMPONENT_WEIGHTS * is_known.any(axis=0)
    weights = divide_or_fill(weights, weights.sum(), 0)

    def compute_geometric_mean(values: Floats) -> Floats:
        mean = np.exp((np.log(values) * weights).sum(axis=1))
        return np.where(is_known.any(axis=1), mean, np.nan)

    return RiskIndices(
        estimate=compute_geometric_mean(components),
        lower_bound=compute_geometric_mean(lower_bounds),
        upper_bound=compute_geometric_mean(upper_bounds),
        components=np.where(is_known, components, np.nan),
    )


def _compute_expected_m(exposure: RiskExposure) -> Floats:
    """Return the expected `weighted_m` of each row, from the other drivers in its stratum.

    The reference is scaled by a weighted mean of the other drivers' ratios to it, in which it
    also takes part. A driver's weight increases with their exposure and saturates at 1.
    """

    def sum_within_stratum(values: Floats) -> Floats:
        return sum_by_group(exposure.stratum, values, _STRATUM_COUNT)[exposure.stratum]

    reference_m = exposure.exposure_m * _build_reference_rates()[exposure.stratum % ROAD_TYPE_COUNT]
    stratum_ratio = divide_or_fill(
        sum_within_stratum(exposure.weighted_m), sum_within_stratum(reference_m), 0
    )
    evidence_m = reference_m * np.maximum(stratum_ratio, 1)
    weights = evidence_m / (evidence_m + _PRIOR_M)
    weighted_ratios = weights * divide_or_fill(exposure.weighted_m, reference_m, 0)
    peer_ratios = sum_within_stratum(weighted_ratios) - weighted_ratios
    peer_weights = sum_within_stratum(weights) - weights
    return reference_m * ((peer_ratios + _REFERENCE_WEIGHT) / (peer_weights + _REFERENCE_WEIGHT))


def _build_reference_rates() -> Floats:
    """Return the mean severity of typical driving, by road type and component."""
    category, shape = decode_road_types(np.arange(ROAD_TYPE_COUNT))
    by_category = np.array([_REFERENCE_BY_CATEGORY[name] for name in ROAD_CATEGORY_NAMES])
    longitudinal, lateral = (by_category[category] * np.array(_REFERENCE_BY_SHAPE)[shape]).T
    speeding = np.full(ROAD_TYPE_COUNT, _REFERENCE_SPEEDING)
    return np.column_stack([longitudinal, longitudinal, lateral, speeding]) / 1000
