"""A Kalman smoother for a quantity that is measured both directly and through its time integral.

Speed is logged directly, and its integral is the distance between two fixes. Heading is measured in
the same two ways, so one smoother serves both. The state is the integral, the value and its rate of
change. The rate decays within seconds, as it does when a manoeuvre ends.
"""

import math
from typing import Protocol

import numpy as np

from drivescape.core.arrays import Floats
from drivescape.core.jit import inline_kernel, kernel
from drivescape.core.records import RecordArray, make_dtype


class GridPoint(Protocol):
    """The smoother's input and output at one time. Its step is the interval up to the next point.

    A missing measurement is NaN.
    """

    # Input
    duration_s: float  # of the step; 0 at the end of a trace
    integral: float  # measured since the last point that has one
    integral_variance: float  # measurement noise, which the next integral cancels
    drift_variance: float  # process noise that the step adds to the integral
    value: float
    value_variance: float
    baseline_rate_sigma: float  # the standard deviation of the rate outside manoeuvres
    control_input: float  # the change of the value in the step, from another sensor
    control_variance: float
    min_window_s: float  # of a window that covers the step; infinite if none may
    # Output
    estimate: float
    sigma: float
    mean: float  # of the value over the step
    peak_rate: float  # the mean rate in the window up to here with the highest lower bound
    peak_rate_sigma: float
    window_s: float  # the length of that window


GRID_POINT = make_dtype(GridPoint, align=False)
type GridPointArray = RecordArray[GridPoint]

CONFIDENCE_SIGMAS = 1.65  # for a one-sided 95% confidence bound
MAX_WINDOW_S = 6.5  # longer than any harsh manoeuvre

_RATE_TIME_CONSTANT_S = 3.0
_FIRST_PASS_RATE_FACTOR = 2.5  # scales `baseline_rate_sigma`, so that manoeuvres can be detected
_PRIOR_VARIANCE = 1e6

# The components of a state.
_INTEGRAL, _VALUE, _RATE = range(3)
# The 3x3 matrices of each point.
_COVARIANCE, _GAIN = range(2)
# The 3x3 matrices of the workspace. `_NEXT_STATE` uses only its first row.
_TRANSITION, _PROCESS_NOISE, _NEXT_COVARIANCE, _CROSS_COVARIANCE, _NEXT_STATE, _PRODUCT = range(6)


@kernel
def smooth_grid_points(points: GridPointArray, min_value: float, find_peaks: bool) -> None:
    """Fill in the output fields of `points`, with no value below `min_value`.

    The rate is small outside a few manoeuvres. A first pass detects those, and a second pass uses
    a high process noise only there. The peak rates are computed only if `find_peaks`.
    """
    states = np.empty((len(points), 3))
    matrices = np.empty((len(points), 2, 3, 3))
    rate_variances = np.empty(len(points))
    workspace = np.empty((6, 3, 3))
    for is_first_pass in (True, False):
        for k in range(len(points)):
            rate_variances[k] = points[k].baseline_rate_sigma ** 2
            if is_first_pass:
                rate_variances[k] *= _FIRST_PASS_RATE_FACTOR**2
            elif points[k].duration_s > 0:
                rate_variances[k] += states[k, _RATE] ** 2 + states[k + 1, _RATE] ** 2
        _run_forward_filter(points, rate_variances, states, matrices, workspace)
        _run_backward_pass(points, rate_variances, states, matrices, workspace, not is_first_pass)
    for k in range(len(points)):
        points[k].estimate = max(states[k, _VALUE], min_value)
        points[k].mean = max(points[k].mean, min_value)
        points[k].sigma = math.sqrt(max(matrices[k, _COVARIANCE, _VALUE, _VALUE], 0.0))
        if find_peaks:
            _find_peak_rate(points, matrices, k)


@inline_kernel
def _set_singer_model(duration_s: float, transition: Floats, noise: Floats) -> None:
    """Fill in the `transition` matrix and the process `noise` for a rate of variance 1."""
    tau = _RATE_TIME_CONSTANT_S
    x = duration_s / tau
    decay = math.exp(-x)
    transition[0, 0] = transition[1, 1] = 1.0
    transition[1, 0] = transition[2, 0] = transition[2, 1] = 0.0
    transition[0, 1] = duration_s
    transition[0, 2] = tau**2 * (x - 1 + decay)
    transition[1, 2] = tau * (1 - decay)
    transition[2, 2] = decay
    noise[0, 0] = tau**4 * max(1 - decay**2 + 2 * x * (1 - x + x * x / 3 - 2 * decay), 0.0)
    noise[0, 1] = noise[1, 0] = tau**3 * (x - 1 + decay) ** 2
    noise[0, 2] = noise[2, 0] = tau**2 * (1 - decay**2 - 2 * x * decay)
    noise[1, 1] = tau**2 * (2 * x - 3 + 4 * decay - decay**2)
    noise[1, 2] = noise[2, 1] = tau * (1 - decay) ** 2
    noise[2, 2] = 1 - decay**2


@inline_kernel
def _predict_next_point(
    point: GridPoint, rate_variance: float, state: Floats, covariance: Floats, workspace: Floats
) -> None:
    """Write the next point's state, covariance and cross-covariance with `point` to `workspace`."""
    transition = workspace[_TRANSITION]
    noise = workspace[_PROCESS_NOISE]
    predicted = workspace[_NEXT_COVARIANCE]
    cross = workspace[_CROSS_COVARIANCE]
    if transition[_INTEGRAL, _VALUE] != point.duration_s:  # else the last step's model applies
        _set_singer_model(point.duration_s, transition, noise)
    for i in range(3):
        workspace[_NEXT_STATE, 0, i] = (
            transition[i, 0] * state[0] + transition[i, 1] * state[1] + transition[i, 2] * state[2]
        )
        for j in range(3):
            cross[i, j] = (
                covariance[i, 0] * transition[j, 0]
                + covariance[i, 1] * transition[j, 1]
                + covariance[i, 2] * transition[j, 2]
            )
    for i in range(3):
        for j in range(i, 3):
            propagated = (
                transition[i, 0] * cross[0, j]
                + transition[i, 1] * cross[1, j]
                + transition[i, 2] * cross[2, j]
            )
            predicted[i, j] = predicted[j, i] = propagated + rate_variance * noise[i, j]
    workspace[_NEXT_STATE, 0, _INTEGRAL] += point.control_input * point.duration_s / 2
    workspace[_NEXT_STATE, 0, _VALUE] += point.control_input
    predicted[_INTEGRAL, _INTEGRAL] += (
        point.drift_variance + point.control_variance * point.duration_s**2 / 3
    )
    predicted[_INTEGRAL, _VALUE] += point.control_variance * point.duration_s / 2
    predicted[_VALUE, _INTEGRAL] = predicted[_INTEGRAL, _VALUE]
    predicted[_VALUE, _VALUE] += point.control_variance


@inline_kernel
def _apply_measurement(
    state: Floats, covariance: Floats, component: int, measurement: float, variance: float
) -> None:
    """Update `state` and `covariance` with a `measurement` of one `component`.

    This form avoids cancellation where the prior variance is far larger than `variance`.
    """
    innovation_variance = covariance[component, component] + variance
    scaled_innovation = (measurement - state[component]) / innovation_variance
    for i in range(3):
        state[i] += covariance[i, component] * scaled_innovation
        for j in range(3):
            if i != component and j != component:
                covariance[i, j] -= (
                    covariance[i, component] * covariance[j, component] / innovation_variance
                )
    for i in range(3):
        covariance[i, component] = covariance[i, component] * variance / innovation_variance
        covariance[component, i] = covariance[i, component]


@inline_kernel
def _run_forward_filter(
    points: GridPointArray,
    rate_variances: Floats,
    states: Floats,
    matrices: Floats,
    workspace: Floats,
) -> None:
    """Write the Kalman filter's estimates to `states` and its covariances to `matrices`."""
    cumulative_integral = 0.0
    workspace[_TRANSITION, _INTEGRAL, _VALUE] = -1.0  # no duration matches, so the model is rebuilt
    for k in range(len(points)):
        point = points[k]
        covariance = matrices[k, _COVARIANCE]
        is_trace_start = k == 0 or points[k - 1].duration_s == 0
        if is_trace_start:
            cumulative_integral = 0.0
        else:
            previous_covariance = matrices[k - 1, _COVARIANCE]
            _predict_next_point(
                points[k - 1], rate_variances[k - 1], states[k - 1], previous_covariance, workspace
            )
        for i in range(3):
            states[k, i] = 0.0 if is_trace_start else workspace[_NEXT_STATE, 0, i]
            for j in range(3):
                covariance[i, j] = 0.0 if is_trace_start else workspace[_NEXT_COVARIANCE, i, j]
        if is_trace_start:
            covariance[_INTEGRAL, _INTEGRAL] = _PRIOR_VARIANCE**2
            covariance[_VALUE, _VALUE] = _PRIOR_VARIANCE
            covariance[_RATE, _RATE] = rate_variances[k]
        if not math.isnan(point.integral):
            cumulative_integral += point.integral
            _apply_measurement(
                states[k], covariance, _INTEGRAL, cumulative_integral, point.integral_variance
            )
        if not math.isnan(point.value):
            _apply_measurement(states[k], covariance, _VALUE, point.value, point.value_variance)


@inline_kernel
def _solve_symmetric(matrix: Floats, b0: float, b1: float, b2: float) -> tuple[float, float, float]:
    """Solve `matrix @ x = (b0, b1, b2)` by LDL decomposition."""
    l10 = matrix[1, 0] / matrix[0, 0]
    l20 = matrix[2, 0] / matrix[0, 0]
    d1 = matrix[1, 1] - l10 * matrix[1, 0]
    l21 = (matrix[2, 1] - l20 * matrix[1, 0]) / d1
    b1 -= l10 * b0
    x2 = (b2 - l20 * b0 - l21 * b1) / (matrix[2, 2] - l20 * matrix[2, 0] - l21 * l21 * d1)
    x1 = b1 / d1 - l21 * x2
    return b0 / matrix[0, 0] - l10 * x1 - l20 * x2, x1, x2


@inline_kernel
def _run_backward_pass(
    points: GridPointArray,
    rate_variances: Floats,
    states: Floats,
    matrices: Floats,
    workspace: Floats,
    is_last_pass: bool,
) -> None:
    """Apply the Rauch-Tung-Striebel smoother to `states`, and in the last pass to `matrices`."""
    predicted = workspace[_NEXT_COVARIANCE]
    cross = workspace[_CROSS_COVARIANCE]
    predicted_state = workspace[_NEXT_STATE, 0]
    for k in range(len(points) - 1, -1, -1):
        point = points[k]
        if point.duration_s == 0:
            point.mean = states[k, _VALUE]
            continue
        _predict_next_point(
            point, rate_variances[k], states[k], matrices[k, _COVARIANCE], workspace
        )
        next_state = states[k + 1]
        x0, x1, x2 = _solve_symmetric(
            predicted,
            next_state[0] - predicted_state[0],
            next_state[1] - predicted_state[1],
            next_state[2] - predicted_state[2],
        )
        for i in range(3):
            states[k, i] += cross[i, 0] * x0 + cross[i, 1] * x1 + cross[i, 2] * x2
        if is_last_pass:
            integral = next_state[_INTEGRAL] - states[k, _INTEGRAL] - point.drift_variance * x0
            point.mean = integral / point.duration_s
            _smooth_covariance(matrices, k, workspace)


@inline_kernel
def _smooth_covariance(matrices: Floats, k: int, workspace: Floats) -> None:
    """Store the gain and smoothed covariance of point `k`, from the prediction in `workspace`."""
    covariance = matrices[k, _COVARIANCE]
    gain = matrices[k, _GAIN]
    cross = workspace[_CROSS_COVARIANCE]
    product = workspace[_PRODUCT]
    for i in range(3):
        gain[i, 0], gain[i, 1], gain[i, 2] = _solve_symmetric(
            workspace[_NEXT_COVARIANCE], cross[i, 0], cross[i, 1], cross[i, 2]
        )
        for j in range(3):
            product[i, j] = -cross[i, j]
            for m in range(3):
                product[i, j] += gain[i, m] * matrices[k + 1, _COVARIANCE, m, j]
    for i in range(3):
        for j in range(3):
            for m in range(3):
                covariance[i, j] += product[i, m] * gain[j, m]


@inline_kernel
def _find_peak_rate(points: GridPointArray, matrices: Floats, end_index: int) -> None:
    """Store the window up to `end_index` whose mean rate has the highest lower confidence bound.

    The error of a mean rate depends on the covariance between the two ends of the window, which
    the smoother's gains propagate backwards.
    """
    end = points[end_index]
    end.peak_rate = 0.0
    end.peak_rate_sigma = math.inf
    end.window_s = 0.0
    # The covariance of each component at the window's start with the value at its end.
    c0 = matrices[end_index, _COVARIANCE, _INTEGRAL, _VALUE]
    c1 = matrices[end_index, _COVARIANCE, _VALUE, _VALUE]
    c2 = matrices[end_index, _COVARIANCE, _RATE, _VALUE]
    window_s = 0.0
    min_window_s = 0.0
    max_lower_bound = -math.inf
    for k in range(end_index - 1, -1, -1):
        start = points[k]
        gain = matrices[k, _GAIN]
        window_s += start.duration_s
        min_window_s = max(min_window_s, start.min_window_s)
        if start.duration_s == 0 or max(window_s, min_window_s) > MAX_WINDOW_S:
            break
        c0, c1, c2 = (
            gain[0, 0] * c0 + gain[0, 1] * c1 + gain[0, 2] * c2,
            gain[1, 0] * c0 + gain[1, 1] * c1 + gain[1, 2] * c2,
            gain[2, 0] * c0 + gain[2, 1] * c1 + gain[2, 2] * c2,
        )
        if window_s >= min_window_s:
            rate = (end.estimate - start.estimate) / window_s
            sigma = math.sqrt(max(end.sigma**2 + start.sigma**2 - 2 * c1, 0.0)) / window_s
            lower_bound = abs(rate) - CONFIDENCE_SIGMAS * sigma
            if lower_bound > max_lower_bound:
                max_lower_bound = lower_bound
                end.peak_rate = rate
                end.peak_rate_sigma = sigma
                end.window_s = window_s
