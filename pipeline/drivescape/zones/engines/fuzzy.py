"""The `fis-*` engines: a genetic search for a rule base, then for its membership functions."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import ClassVar

import numpy as np

from drivescape.core.arrays import Floats, Ints, Numbers
from drivescape.zones.engines.base import ParameterCounts
from drivescape.zones.engines.belief_engine import BeliefEngine
from drivescape.zones.engines.early_stopping import EarlyStopping, compute_weighted_loss
from drivescape.zones.engines.mamdani import (
    FUZZY_TERMS,
    MEMBERSHIP_FAMILIES,
    UNUSED,
    FuzzySystem,
    MembershipFamily,
    compute_crisp_outputs,
    evaluate_population,
    scale_to_universe,
)
from drivescape.zones.engines.settings import FuzzySettings
from drivescape.zones.engines.training_data import BeliefSamples, BeliefTrainingData

_VALIDATION_INTERVAL_GENERATIONS = 10
_PENALTY_PER_RULE = 0.0005  # removes rules that barely reduce the loss
_UNIVERSE_UPPER_QUANTILE = 0.9
_MEAN_RULE_MUTATIONS = 1.5  # per child
_MEAN_GENE_MUTATIONS = 2.0  # per child
_PARAMETER_MUTATION_RATE = 0.15
_PARAMETER_MUTATION_STD = 0.08
_ELITE_COUNT = 2
_TOURNAMENT_SIZE = 3

type _Genomes = Numbers


class FuzzyEngine(BeliefEngine[FuzzySystem]):
    """One Mamdani system for each label. The variant is the family of membership functions."""

    family: ClassVar[str] = "fis"
    classifier_type = FuzzySystem

    def train_classifier(self, data: BeliefTrainingData, rng: np.random.Generator) -> FuzzySystem:
        family = MEMBERSHIP_FAMILIES[self.variant]
        return train_system(family, data, self.resolved_settings.fuzzy, rng)

    def predict_from_beliefs(self, beliefs: Floats) -> Floats:
        return compute_crisp_outputs(MEMBERSHIP_FAMILIES[self.variant], self.classifiers_, beliefs)

    def count_classifier_parameters(self, classifier: FuzzySystem) -> ParameterCounts:
        return ParameterCounts(parameters=classifier.memberships.size, hyperparameters=0)


def train_system(
    family: MembershipFamily,
    data: BeliefTrainingData,
    settings: FuzzySettings,
    rng: np.random.Generator,
) -> FuzzySystem:
    """Train a system on all samples, in lockstep with one for each fold for early stopping."""
    searches = [
        _GeneticSearch(family, samples, data.positive_weight, settings, rng).iterate_systems()
        for samples in (data.all_samples, *(fold.training for fold in data.folds))
    ]
    stopping = EarlyStopping(data.held_out_labels, data.positive_weight, candidate_count=1)
    max_generations = settings.tuning_generations
    for generation in range(1, max_generations + 1):
        system, *fold_systems = map(next, searches)
        if generation % _VALIDATION_INTERVAL_GENERATIONS and generation < max_generations:
            continue
        confidences = [
            compute_crisp_outputs(family, [fold_system], fold.held_out.beliefs)
            for fold_system, fold in zip(fold_systems, data.folds, strict=True)
        ]
        if stopping.record_step(generation, np.arange(1), np.concatenate(confidences)[None]).item():
            best_system = system
        if generation - stopping.last_improvement.item() >= settings.patience_generations:
            break
    return best_system


class _GeneticSearch:
    """The rule search and the membership search on one set of samples."""

    def __init__(
        self,
        family: MembershipFamily,
        samples: BeliefSamples,
        positive_weight: Floats,
        settings: FuzzySettings,
        rng: np.random.Generator,
    ) -> None:
        self.family = family
        self.settings = settings
        self.rng = rng
        self.labels = samples.labels
        self.positive_weight = positive_weight
        self.limits = np.array([_compute_universe_limits(column) for column in samples.beliefs.T]).T
        self.inputs = scale_to_universe(samples.beliefs, self.limits)
        self.default_memberships = np.tile(family.default_parameters, (len(self.inputs) + 1, 1, 1))

    def iterate_systems(self) -> Iterator[FuzzySystem]:
        """Search the rules, then yield the best system of each generation of membership tuning."""
        rules = self._search_rules()
        population = np.repeat(self.default_memberships[None], self.settings.population, axis=0)
        for memberships in _evolve_population(
            population,
            lambda candidates: self._compute_loss(candidates, rules[None]),
            self._mutate_memberships,
            self.rng,
        ):
            yield FuzzySystem(self.limits, memberships, rules)

    def _search_rules(self) -> Ints:
        """Return the distinct, enabled rules of the best rule base for the default memberships."""

        def compute_penalised_loss(rules: Ints) -> Floats:
            rule_counts = (rules[..., -1] != UNUSED).sum(axis=1)
            loss = self._compute_loss(self.default_memberships[None], rules)
            return loss + _PENALTY_PER_RULE * rule_counts

        shape = (self.settings.population, self.settings.max_rules, len(self.default_memberships))
        population = _disable_empty_rules(self._sample_rules(shape))
        generations = _evolve_population(
            population, compute_penalised_loss, self._mutate_rules, self.rng
        )
        best_rules = next(islice(generations, self.settings.rule_generations - 1, None))
        return np.unique(best_rules[best_rules[:, -1] != UNUSED], axis=0)

    def _compute_loss(self, memberships: Floats, rules: Ints) -> Floats:
        confidence = evaluate_population(self.family, memberships, rules, self.inputs)
        return compute_weighted_loss(self.labels, confidence[..., None], self.positive_weight)

    def _sample_rules(self, shape: tuple[int, ...]) -> Ints:
        # Half of the genes are UNUSED, which favours few and short rules.
        terms = self.rng.integers(-len(FUZZY_TERMS), len(FUZZY_TERMS), shape, dtype=np.int8)
        return np.maximum(terms, UNUSED)

    def _mutate_rules(self, rules: Ints) -> Ints:
        rule_mask = self.rng.random((*rules.shape[:2], 1)) < _MEAN_RULE_MUTATIONS / rules.shape[1]
        gene_mask = self.rng.random(rules.shape) < _MEAN_GENE_MUTATIONS / rules[0].size
        mutated = np.where(rule_mask | gene_mask, self._sample_rules(rules.shape), rules)
        return _disable_empty_rules(mutated)

    def _mutate_memberships(self, memberships: Floats) -> Floats:
        mask = self.rng.random(memberships.shape) < _PARAMETER_MUTATION_RATE
        noise = self.rng.normal(0, _PARAMETER_MUTATION_STD, memberships.shape)
        return self.family.constrain_parameters(memberships + mask * noise)


def _disable_empty_rules(rules: Ints) -> Ints:
    """Set the consequent of each rule without antecedents to UNUSED, in place; return `rules`."""
    rules[(rules[..., :-1] == UNUSED).all(axis=-1), -1] = UNUSED
    return rules


def _compute_universe_limits(beliefs: Floats) -> tuple[float, float]:
    """Return the minimum of `beliefs`, and an upper quantile of the values above the minimum.

    Beliefs have a long upper tail, so the maximum would map most samples to the term `low`.
    """
    minimum = float(beliefs.min())
    larger_values = beliefs[beliefs > minimum + 1e-9]
    if not larger_values.size:
        return minimum, minimum + 1
    return minimum, float(np.quantile(larger_values, _UNIVERSE_UPPER_QUANTILE))


def _evolve_population(
    population: _Genomes,
    compute_loss: Callable[[_Genomes], Floats],
    mutate: Callable[[_Genomes], _Genomes],
    rng: np.random.Generator,
) -> Iterator[_Genomes]:
    """Yield the best genome of each generation indefinitely, with elitism and tournament selection.

    Crossover exchanges complete vectors along the last axis: a rule, or a membership function.
    """
    losses = compute_loss(population)
    size = len(population)
    while True:
        ranking = np.argsort(losses, kind="stable")
        elite = ranking[:_ELITE_COUNT]
        tournaments = rng.integers(size, size=(2, size - _ELITE_COUNT, _TOURNAMENT_SIZE))
        first_parents, second_parents = population[ranking[tournaments.min(axis=2)]]
        crossover_mask = rng.random((*first_parents.shape[:-1], 1)) < 0.5
        children = mutate(np.where(crossover_mask, first_parents, second_parents))
        population = np.concatenate([population[elite], children])
        losses = np.concatenate([losses[elite], compute_loss(children)])
        yield population[losses.argmin()]
