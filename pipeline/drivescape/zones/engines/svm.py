"""The `svm-*` engines: a support vector machine for each label, selected by grid search."""

import warnings
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np
import sklearn
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from drivescape.core.arrays import Bools, Floats
from drivescape.core.errors import DrivescapeError
from drivescape.zones.engines.base import ParameterCounts
from drivescape.zones.engines.belief_engine import BeliefEngine
from drivescape.zones.engines.settings import SvmSettings
from drivescape.zones.engines.training_data import BeliefTrainingData
from drivescape.zones.training.metrics import compute_macro_f1

# The paper's Table 4 counts C as a hyperparameter, except for the linear kernel.
_HYPERPARAMETER_COUNTS = {"linear": 0, "polynomial": 4, "rbf": 2, "sigmoid": 3}
_FINAL_FIT_ITERATION_FACTOR = 100  # relative to the iteration limit of the grid search


class SvmClassifier(NamedTuple):
    """The SVM of one label, with its search scores. Field names are keys in a stored engine."""

    support_vectors: Floats
    coefficients: Floats
    intercept: float
    c: float
    kernel: Floats  # gamma, offset, degree
    search_f1: Floats  # by C and kernel candidate; NaN where the solver did not converge


def _compute_gram_matrix(variant: str, kernel: Floats, left: Floats, right: Floats) -> Floats:
    """Evaluate `kernel` on every pair of rows of `left` and `right` (equations 38 to 41)."""
    gamma, offset, degree = kernel
    if variant == "rbf":
        return np.exp(-gamma * cdist(left, right, "sqeuclidean"))
    affine = gamma * (left @ right.T) + offset
    if variant == "sigmoid":
        return np.tanh(affine)
    power = affine
    for _ in range(int(degree) - 1):  # much faster than `**` on negative numbers
        power = power * affine
    return power


def list_kernel_candidates(variant: str, settings: SvmSettings) -> Floats:
    """Return a row of gamma, offset and degree for each kernel in the grid of `variant`."""
    gammas = 10.0 ** np.unique(settings.gamma_exponents)
    candidates = {
        "linear": product([1.0], [0.0], [1]),
        "polynomial": product(gammas, settings.polynomial_offsets, settings.polynomial_degrees),
        "rbf": product(gammas, [0.0], [1]),
        "sigmoid": product(gammas, settings.sigmoid_offsets, [1]),
    }
    return np.array(list(candidates[variant]))


def list_c_candidates(settings: SvmSettings) -> Floats:
    """Return the grid's values of C in ascending order."""
    return 10.0 ** np.unique(settings.c_exponents)


class SvmEngine(BeliefEngine[SvmClassifier]):
    """One support vector machine for each label. The variant is the kernel."""

    family: ClassVar[str] = "svm"
    classifier_type = SvmClassifier

    def train_classifier(self, data: BeliefTrainingData, rng: np.random.Generator) -> SvmClassifier:
        del rng  # the solver is deterministic
        settings = self.resolved_settings.svm
        kernels = list_kernel_candidates(self.variant, settings)
        c_values = list_c_candidates(settings)
        beliefs, labels = data.all_samples
        max_iterations = settings.iterations_per_sample * len(labels)
        solver = _DualSolver(data.positive_weight.item(), max_iterations)
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            f1 = np.column_stack(
                [self._cross_validate_kernel(data, solver, kernel, c_values) for kernel in kernels]
            )
            if np.isnan(f1).all():
                raise DrivescapeError(
                    f"No point of the {self.name} grid converged. Add lower values to "
                    "train.svm.c_exponents, or raise train.svm.iterations_per_sample."
                )
            # Ties are resolved to the smallest C, which has the widest margin.
            c_index, kernel_index = np.unravel_index(np.nanargmax(f1), f1.shape)
            solver = solver._replace(max_iterations=max_iterations * _FINAL_FIT_ITERATION_FACTOR)
            gram = _compute_gram_matrix(self.variant, kernels[kernel_index], beliefs, beliefs)
            solution = solver.solve_dual(gram, labels, c_values[c_index])
        is_support = solution.coefficients != 0
        return SvmClassifier(
            support_vectors=beliefs[is_support],
            coefficients=solution.coefficients[is_support],
            intercept=solution.intercept,
            c=c_values[c_index],
            kernel=kernels[kernel_index],
            search_f1=f1,
        )

    def predict_from_beliefs(self, beliefs: Floats) -> Floats:
        pairs = self.list_classifier_inputs(beliefs)
        return np.hstack([self.compute_confidence(*pair) for pair in pairs])

    def compute_confidence(self, classifier: SvmClassifier, beliefs: Floats) -> Floats:
        """Return the logistic function of the decision value (equation 35), as one column."""
        vectors = classifier.support_vectors
        gram = _compute_gram_matrix(self.variant, classifier.kernel, beliefs, vectors)
        return expit(gram @ classifier.coefficients + classifier.intercept)[:, None]

    def count_classifier_parameters(self, classifier: SvmClassifier) -> ParameterCounts:
        del classifier
        return ParameterCounts(parameters=0, hyperparameters=_HYPERPARAMETER_COUNTS[self.variant])

    def _cross_validate_kernel(
        self, data: BeliefTrainingData, solver: _DualSolver, kernel: Floats, c_values: Floats
    ) -> Floats:
        """Return the held-out F1 at each of `c_values`, or NaN once a fit has not converged."""
        grams = [
            [
                _compute_gram_matrix(self.variant, kernel, samples.beliefs, fold.training.beliefs)
                for samples in (fold.training, fold.held_out)
            ]
            for fold in data.folds
        ]
        truth = data.held_out_labels
        f1 = np.full(len(c_values), np.nan)
        for index, c in enumerate(c_values):
            decision_values = []
            for fold, (training_gram, held_out_gram) in zip(data.folds, grams, strict=True):
                solution = solver.solve_dual(training_gram, fold.training.labels, c)
                if not solution.has_converged:
                    return f1
                decision_values.append(held_out_gram @ solution.coefficients + solution.intercept)
            f1[index] = compute_macro_f1(truth, np.concatenate(decision_values)[:, None] > 0)
        return f1


class _DualSolution(NamedTuple):
    coefficients: Floats  # the signed Lagrange multiplier of each sample
    intercept: float
    has_converged: bool


class _DualSolver(NamedTuple):
    positive_weight: float
    max_iterations: int

    def solve_dual(self, gram: Floats, labels: Bools, c: float) -> _DualSolution:
        """Solve the class-weighted dual problem for the precomputed kernel matrix `gram`."""
        coefficients = np.zeros(len(labels))
        if labels.all() or not labels.any():
            return _DualSolution(coefficients, 1.0 if labels.all() else -1.0, has_converged=True)
        # LIBSVM stores the matrix in single precision, where a small gamma rounds it to a constant.
        # Subtracting a constant does not change the solution, since the coefficients sum to zero.
        centred_gram = gram - gram.mean()
        svc = SVC(
            C=c,
            kernel="precomputed",
            class_weight={False: 1.0, True: self.positive_weight / (1 - self.positive_weight)},
            max_iter=min(self.max_iterations, np.iinfo(np.int32).max),
            random_state=0,
        ).fit(centred_gram, labels.ravel())
        coefficients[svc.support_] = svc.dual_coef_[0]
        return _DualSolution(coefficients, svc.intercept_.item(), svc.fit_status_ == 0)
