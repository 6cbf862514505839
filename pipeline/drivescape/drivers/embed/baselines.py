"""The baselines and ablations of the PTARL slides, which also map a slot's graphs to a vector."""

from collections.abc import Callable, Iterator

import numpy as np

from drivescape.core.arrays import Bools, Floats, Numbers, divide_or_fill
from drivescape.core.errors import require_extra
from drivescape.drivers.embed.ptarl import Ptarl, minimise_loss, use_torch_seed
from drivescape.drivers.measure.slots import Slots
from drivescape.drivers.measure.states import (
    STATE_COUNT,
    VIEWS,
    TransitionGraphs,
    compute_state_fractions,
    normalise_edge_weights,
)
from drivescape.drivers.settings import PtarlSettings

with require_extra("torch"):
    import torch
    from torch import nn

_WALK_WINDOW = 5
_NODE_DIMENSIONS = 4
_CHANNEL_COUNT = 8
_ROWS_PER_CHUNK = 8192


def iterate_representations(
    slots: Slots, is_training: Bools, ptarl_embeddings: Numbers, settings: PtarlSettings, seed: int
) -> Iterator[tuple[str, Numbers]]:
    """Yield each method's name and its vectors for all `slots`, fitted where `is_training`.

    `ptarl_embeddings` are those of the full model, trained on the same slots.
    """

    def embed_with_ablation(**overrides: float) -> Numbers:
        ablation = settings.model_copy(update=overrides)
        return Ptarl.from_slots(slots, is_training, ablation, seed).embed_slots(slots)

    yield "PTARL", ptarl_embeddings
    yield "PTARL, peer only", embed_with_ablation(temporal=False)
    yield "PTARL, temporal only", embed_with_ablation(peer_weight=0)
    for view, embeddings in zip(VIEWS, np.hsplit(ptarl_embeddings, len(VIEWS)), strict=True):
        yield f"PTARL, {view} view", embeddings
    yield "Auto-Encoder", embed_with_ablation(temporal=False, peer_weight=0)
    yield "DeepWalk", embed_with_deepwalk(slots.graphs, is_training)
    yield "LINE", embed_with_line(slots.graphs, is_training)
    yield "CNN", _embed_with_cnn(slots, is_training, settings, seed)
    yield "DSV", compute_state_fractions(slots.graphs)


def embed_with_deepwalk(graphs: TransitionGraphs, is_training: Bools) -> Floats:
    """Return node vectors from the expected co-occurrence counts of truncated random walks."""

    def compute_cooccurrences(weights: Floats) -> Floats:
        transitions = divide_or_fill(weights, weights.sum(axis=2, keepdims=True), 0)
        counts = sum(
            weights @ np.linalg.matrix_power(transitions, hop) for hop in range(_WALK_WINDOW)
        )
        return _to_undirected(np.asarray(counts))

    return _compute_node_vectors(graphs, is_training, compute_cooccurrences, _NODE_DIMENSIONS)


def embed_with_line(graphs: TransitionGraphs, is_training: Bools) -> Floats:
    """Return node vectors from first-order proximity, then those from second-order proximity."""
    first_order = _compute_node_vectors(graphs, is_training, _to_undirected, _NODE_DIMENSIONS // 2)
    second_order = _compute_node_vectors(graphs, is_training, np.asarray, _NODE_DIMENSIONS // 2)
    return np.hstack([first_order, second_order])


def _to_undirected(weights: Floats) -> Floats:
    return weights + weights.mT


def _compute_node_vectors(
    graphs: TransitionGraphs,
    is_training: Bools,
    compute_cooccurrences: Callable[[Floats], Floats],
    dimension_count: int,
) -> Floats:
    """Factorise the pointwise mutual information of node pairs, as skip-gram does implicitly.

    All `graphs` use the same context vectors, so that their node vectors have a common basis.
    """
    vectors = []
    for weights in graphs.astype(float).swapaxes(0, 1):
        counts = compute_cooccurrences(weights)
        marginal_products = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True)
        information = np.log1p(
            divide_or_fill(counts * counts.sum(axis=(1, 2), keepdims=True), marginal_products, 0)
        )
        nodes = information[is_training].reshape(-1, STATE_COUNT)
        contexts = np.linalg.eigh(nodes.T @ nodes).eigenvectors[:, -dimension_count:]
        vectors.append((information @ contexts).reshape(len(graphs), -1))
    return np.hstack(vectors)


def _embed_with_cnn(slots: Slots, is_training: Bools, settings: PtarlSettings, seed: int) -> Floats:
    """Return the latent codes of a convolutional autoencoder whose channels are the two views."""
    weights = normalise_edge_weights(slots.graphs, slots.step_s)
    centred = weights - weights[is_training].mean(axis=0)
    images = torch.from_numpy(centred / (centred[is_training].std() + 1e-3))
    training_images = images[torch.from_numpy(is_training)]
    code_size = len(VIEWS) * settings.embedding_size
    with use_torch_seed(seed):
        encoder = nn.Sequential(
            nn.Conv2d(len(VIEWS), _CHANNEL_COUNT, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(_CHANNEL_COUNT * 16, code_size),
            nn.Tanh(),
        )
        network = nn.Sequential(
            encoder,
            nn.Linear(code_size, _CHANNEL_COUNT * 16),
            nn.ReLU(),
            nn.Unflatten(1, (_CHANNEL_COUNT, 4, 4)),
            nn.ConvTranspose2d(_CHANNEL_COUNT, len(VIEWS), 3, stride=2),
        )

        def compute_batch_loss() -> torch.Tensor:
            batch = training_images[torch.randperm(len(training_images))[: settings.batch_size]]
            return (network(batch) - batch).square().mean()

        minimise_loss(network, compute_batch_loss, settings)
    with torch.no_grad():
        codes = [encoder(chunk) for chunk in images.split(_ROWS_PER_CHUNK)]
    return torch.cat(codes).double().numpy()
