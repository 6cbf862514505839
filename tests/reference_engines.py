"""Reference implementations of the fitted classifiers in scikit-fuzzy and torch."""

import operator
from functools import reduce

import numpy as np
import skfuzzy
import torch
from skfuzzy import control

from drivescape.zones.engines.mamdani import FUZZY_TERMS, UNUSED


def compute_skfuzzy_grades(variant, x, parameters):
    """Return the membership grades at `x` of the function `variant` with `parameters`."""
    if variant == "triangular":
        return skfuzzy.trimf(x, parameters)
    if variant == "trapezoidal":
        return skfuzzy.trapmf(x, parameters)
    if variant == "gaussian":
        return skfuzzy.gaussmf(x, *parameters)
    if variant == "bell":
        centre, width, steepness = parameters
        return skfuzzy.gbellmf(x, width, steepness, centre)
    left_mean, right_mean, left_sigma, right_sigma = parameters
    if left_mean > right_mean:  # the last case of equation 17, which `gauss2mf` rejects
        return np.minimum(
            skfuzzy.gaussmf(x, left_mean, left_sigma), skfuzzy.gaussmf(x, right_mean, right_sigma)
        )
    return skfuzzy.gauss2mf(x, left_mean, left_sigma, right_mean, right_sigma)


def build_skfuzzy_system(variant, system, output_point_count, input_point_count):
    """Return a function from one sample's beliefs to the centroid, or to None if no rule fires."""
    inputs = [
        control.Antecedent(np.linspace(low, high, input_point_count), f"belief{index}")
        for index, (low, high) in enumerate(system.limits.T)
    ]
    output = control.Consequent(np.linspace(0, 1, output_point_count), "confidence")
    for variable, terms in zip([*inputs, output], system.memberships, strict=True):
        universe = np.linspace(0, 1, len(variable.universe))
        for term, parameters in zip(FUZZY_TERMS, terms, strict=True):
            variable[term] = compute_skfuzzy_grades(variant, universe, parameters)
    rules = []
    for *antecedents, consequent in system.rules:
        conditions = [
            variable[FUZZY_TERMS[term]]
            for variable, term in zip(inputs, antecedents, strict=True)
            if term != UNUSED
        ]
        antecedent = reduce(operator.and_, conditions)
        rules.append(control.Rule(antecedent, output[FUZZY_TERMS[consequent]]))
    simulation = control.ControlSystemSimulation(control.ControlSystem(rules), cache=False)
    used_inputs = np.flatnonzero((system.rules[:, :-1] != UNUSED).any(axis=0))

    def compute_centroid(beliefs):
        simulation.output.clear()
        simulation.inputs({f"belief{index}": beliefs[index] for index in used_inputs})
        simulation.compute()
        return simulation.output.get("confidence")

    return compute_centroid


def build_torch_network(layers):
    """Return a torch module that computes the logits of `layers`, with ReLU between them."""
    modules = []
    for layer in layers:
        linear = torch.nn.Linear(layer.shape[1] - 1, len(layer))
        linear.weight.data = torch.tensor(layer[:, :-1])
        linear.bias.data = torch.tensor(layer[:, -1])
        modules += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*modules[:-1])
