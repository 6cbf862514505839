"""Measure the accuracy and speed of SDL clustering against HDBSCAN and k-means.

python benchmarks/clustering.py sets DIRECTORY   # <name>.data.gz with <name>.labels0.gz
python benchmarks/clustering.py simulated
python benchmarks/clustering.py speed
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.base import ClusterMixin
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from drivescape import SDLClustering

type LabelledDataset = tuple[str, np.ndarray, np.ndarray]  # name, points, labels


def make_estimators(cluster_count: int) -> dict[str, ClusterMixin]:
    """Return the estimators by name. Those marked "known k" receive `cluster_count`."""
    return {
        "SDL": SDLClustering(),
        "faithful": SDLClustering(faithful=True),
        "faithful, known k": SDLClustering(faithful=True, demand=cluster_count),
        "HDBSCAN": HDBSCAN(min_cluster_size=15, copy=True),
        "k-means, known k": KMeans(cluster_count, n_init=10, random_state=0),
    }


def read_datasets(directory: Path) -> Iterator[LabelledDataset]:
    for path in sorted(directory.glob("*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        yield name, np.loadtxt(path), np.loadtxt(directory / f"{name}.labels0.gz")


def simulate_datasets(seed: int = 9000, repeat_count: int = 6) -> Iterator[LabelledDataset]:
    """Yield `repeat_count` data sets of each family, with random sizes and cluster separations."""
    rng = np.random.default_rng(seed)
    for _ in range(repeat_count):
        row_count = int(rng.choice([300, 1000, 3000]))
        cluster_count = rng.integers(2, 11)
        dimension_count = int(rng.choice([2, 3, 6, 12, 40]))
        labels = rng.choice(cluster_count, row_count, p=rng.dirichlet([3] * cluster_count))
        centres = rng.normal(size=(cluster_count, dimension_count))
        separations = np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1]
        centres = (centres * rng.uniform(4, 9) / np.median(separations))[labels]
        noise = rng.normal(size=(row_count, dimension_count))
        shears = rng.normal(size=(cluster_count, dimension_count, dimension_count))
        shears = shears[labels] / np.sqrt(dimension_count)
        yield "round", centres + noise, labels
        yield "sheared", centres + np.einsum("nij,nj->ni", shears, noise), labels
        deviations = rng.uniform(0.3, 1.5, (cluster_count, 1))[labels]
        yield "unequal variances", centres + noise * deviations, labels
        yield "heavy tails", centres + 0.7 * rng.standard_t(3, noise.shape), labels
        yield "boxes", centres + rng.uniform(-1.7, 1.7, noise.shape), labels
        yield "mixed units", (centres + noise) * 10 ** rng.uniform(-2, 2, dimension_count), labels
        options = {"random_state": int(rng.integers(2**31)), "noise": rng.uniform(0.03, 0.08)}
        yield "moons", *datasets.make_moons(row_count, **options)
        yield "rings", *datasets.make_circles(row_count, factor=0.4, **options)


def benchmark_accuracy(labelled_datasets: Iterator[LabelledDataset]) -> None:
    """Print each estimator's adjusted Rand index, averaged over data sets of the same name."""
    scores = defaultdict(list)
    for name, points, labels in labelled_datasets:
        estimators = make_estimators(len(np.unique(labels))).values()
        scores[name].append(
            [adjusted_rand_score(labels, estimator.fit_predict(points)) for estimator in estimators]
        )
    means = {name: np.mean(rows, axis=0) for name, rows in scores.items()}
    print("| Data set |", " | ".join(make_estimators(2)), "|")
    for name, row in (means | {"Mean": np.mean(list(means.values()), axis=0)}).items():
        print(f"| {name} |", " | ".join(f"{score:.2f}" for score in row), "|")


def benchmark_speed() -> None:
    """Print the CPU time and adjusted Rand index on 20 simulated clusters in 18 dimensions."""
    points, labels = datasets.make_blobs(1_000_000, 18, centers=20, random_state=0)
    for name, row_count in [("SDL", 10**4), ("SDL", 10**5), ("SDL", 10**6), ("HDBSCAN", 10**5)]:
        start_s = time.process_time()
        predicted_labels = make_estimators(20)[name].fit_predict(points[:row_count])
        cpu_s = time.process_time() - start_s
        score = adjusted_rand_score(labels[:row_count], predicted_labels)
        print(f"| {name} | {row_count:,} | {cpu_s:.1f} | {score:.2f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        match sys.argv[1:]:
            case ["sets", directory]:
                benchmark_accuracy(read_datasets(Path(directory)))
            case ["simulated"]:
                benchmark_accuracy(simulate_datasets())
            case ["speed"]:
                benchmark_speed()
            case _:
                sys.exit(__doc__)
