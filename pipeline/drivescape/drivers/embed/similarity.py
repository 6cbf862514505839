"""Dispersion metrics and nearest-neighbour search for embeddings."""

import numpy as np

from drivescape.core.arrays import Floats, Ints, Numbers

_MAX_SAMPLE_SIZE = 100_000
_PAIRS_PER_BLOCK = 4_000_000  # keeps memory use linear in the driver count


def compute_dispersion_metrics(embeddings: Numbers) -> dict[str, float]:
    """Return the dimension count, standard deviation and effective rank of `embeddings`.

    The effective rank is the exponential of the entropy of the principal variances. Collapsed
    embeddings have a deviation near 0 or an effective rank near 1.
    """
    sample = embeddings[:: len(embeddings) // _MAX_SAMPLE_SIZE + 1]
    variances = np.linalg.eigvalsh(np.cov(sample.T, ddof=0)).clip(1e-30)
    fractions = variances / variances.sum()
    deviation = float(np.sqrt(variances.mean()))
    entropy = -fractions @ np.log(fractions)
    return {
        "dimensions": embeddings.shape[1],
        "deviation": deviation,
        "effective_rank": float(np.exp(entropy)) if deviation > 1e-9 else 0.0,
    }


def compute_unit_vectors(vectors: Floats, centre: Floats) -> Floats:
    """Return the rows of `vectors - centre` normalised, so that dot products are cosines."""
    offsets = vectors - centre
    return offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-12)


def find_nearest_neighbours(vectors: Floats, max_count: int) -> tuple[Ints, Floats]:
    """Return the indices and cosine similarities of each row's neighbours, nearest first.

    `vectors` are centred on their mean. Each row gets up to `max_count` other rows.
    """
    neighbour_count = min(max_count, len(vectors) - 1)
    unit_vectors = compute_unit_vectors(vectors, vectors.mean(axis=0))
    block_size = _PAIRS_PER_BLOCK // len(vectors) + 1
    indices = []
    similarities = []
    for start in range(0, len(vectors), block_size):
        block = unit_vectors[start : start + block_size] @ unit_vectors.T
        np.fill_diagonal(block[:, start:], -np.inf)
        nearest = np.argpartition(-block, range(neighbour_count or 1), axis=1)[:, :neighbour_count]
        indices.append(nearest.copy())
        similarities.append(np.take_along_axis(block, nearest, axis=1))
    return np.vstack(indices), np.vstack(similarities)
