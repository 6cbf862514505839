"""Extracting the best path from the backpointer tree, with its margins over the alternatives."""

import math

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel
from drivescape.matching.hmm.records import EMISSION, HypothesisArray, PathNodeArray
from drivescape.roads.graph import arc_to_link


@inline_kernel
def compute_depth(tree: PathNodeArray, node: int) -> int:
    """Return the number of nodes from the root of `tree` to `node`, inclusive."""
    depth = 0
    while node >= 0:
        depth += 1
        node = tree[node].parent
    return depth


@inline_kernel
def extract_path(
    tree: PathNodeArray, last_node: int, hypotheses: HypothesisArray, link_marks: Ints, mark: int,
    regrets: Floats, margins: Floats, path: PathNodeArray,
) -> None:  # fmt: skip
    """Fill `path` with the branch that ends at `last_node`, and set its margins.

    `hypotheses` are those of the last observation. `mark` must not yet occur in `link_marks`, where
    it marks the path's links. `regrets` (by node) and `margins` (by observation) are temporary.
    """
    node = last_node
    for index in range(len(path) - 1, -1, -1):
        path[index] = tree[node]
        link_marks[arc_to_link(tree[node].arc)] = mark
        node = tree[node].parent
    _compute_regrets(tree, last_node, hypotheses, regrets)
    _set_margins(tree, regrets, link_marks, mark, path, margins)


@inline_kernel
def _compute_regrets(
    tree: PathNodeArray, last_node: int, hypotheses: HypothesisArray, regrets: Floats
) -> None:
    """Fill `regrets` with the extra cost of the best path through each node.

    Each node stores its runner-up, so one backward pass suffices and no search is needed.
    """
    best_cost = math.inf
    for index in range(len(regrets)):
        regrets[index] = math.inf
    for hypothesis in hypotheses:
        best_cost = min(best_cost, hypothesis.cost)
    for hypothesis in hypotheses:
        regrets[hypothesis.node] = min(regrets[hypothesis.node], hypothesis.cost - best_cost)
    if last_node >= 0:
        regrets[last_node] = 0.0
    for index in range(len(regrets) - 1, -1, -1):
        node = tree[index]
        if node.parent >= 0:
            regrets[node.parent] = min(regrets[node.parent], regrets[index])
        if node.runner_up >= 0:
            regrets[node.runner_up] = min(regrets[node.runner_up], regrets[index] + node.margin)


@inline_kernel
def _set_margins(
    tree: PathNodeArray, regrets: Floats, link_marks: Ints, mark: int, path: PathNodeArray,
    margins: Floats,
) -> None:  # fmt: skip
    """Set each observation's `margin` in `path` to its lowest regret on a link off the path."""
    for node in path:
        if node.node_type <= EMISSION:
            margins[node.observation] = math.inf
    for index in range(len(regrets)):
        node = tree[index]
        if node.node_type <= EMISSION and link_marks[arc_to_link(node.arc)] != mark:
            margins[node.observation] = min(margins[node.observation], regrets[index])
    for node in path:
        if node.node_type <= EMISSION:
            node.margin = margins[node.observation]
