"""Road kinds: unsupervised clusters of links by the categories of their nearby POIs."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray
from pydantic import Field
from scipy.sparse import csr_array, vstack
from scipy.spatial import KDTree
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning

from drivescape.core.arrays import Bools, Floats, Geometries, Ints, make_batch_slices
from drivescape.core.errors import DrivescapeError
from drivescape.core.geodesy import LocalProjection
from drivescape.core.settings import Settings
from drivescape.roads.road_map import RoadMap
from drivescape.sdl.estimator import SDLClustering
from drivescape.storage.contracts.road_kinds import KINDS, ROAD_KINDS

_LINKS_PER_BATCH = 50_000
_SAMPLE_SIZE = 4000  # links on which the topics and the clusters are fitted
_MAX_NAME_CATEGORIES = 3
_MIN_NAME_EXCESS_RATIO = 0.15  # of a named category's excess to the first category's


class KindSettings(Settings):
    """Settings of the road-kind features: the `kinds` section of params.yaml."""

    section = "kinds"

    radius_m: float = Field(150, gt=0, le=2000)  # at which a POI's weight falls to zero
    min_places: float = Field(1.5, gt=0)  # weighted POI count below which a link has no kind
    themes: int = Field(6, ge=1, le=24)  # number of NMF topics


def find_road_kinds(roads: RoadMap, settings: KindSettings) -> tuple[pa.Table, pa.Table]:
    """Cluster the links of `roads`, and return the tables `road_kinds` and `kinds`."""
    if not roads.has_pois:
        raise DrivescapeError("The map was built without POIs. Rebuild it without --no-pois.")
    # Each short way of a pedestrian street is a POI row, so they would outnumber all other POIs.
    is_counted = (pc.field("category") != "pedestrian_street") & (
        pc.field("access_rule") != "remote"
    )
    pois = roads.pois.filter(is_counted)
    categories, category_indices = np.unique(
        np.array(pois["category"].to_pylist(), str), return_inverse=True
    )
    category_counts = _count_nearby_pois(roads.links, pois, category_indices, settings.radius_m)
    poi_counts = category_counts.sum(axis=1)
    has_kind = poi_counts >= settings.min_places
    fractions = csr_array(category_counts[has_kind] / poi_counts[has_kind, None])
    labels = np.full(len(poi_counts), -1, np.int32)
    if has_kind.any():
        topic_weights = _compute_topic_weights(fractions.sqrt(), settings.themes)
        labels[has_kind] = SDLClustering(sample_size=_SAMPLE_SIZE).fit_predict(topic_weights)

    lengths_m = roads.links["length_m"].to_numpy()
    summary_rows: list[dict[str, Any]] = [
        {
            "kind": label,
            "name": _build_cluster_name(fractions, labels[has_kind] == label, categories),
            "links": np.sum(labels == label),
            "length_m": lengths_m[labels == label].sum(),
            "places": np.median(poi_counts[labels == label]),
        }
        for label in range(labels.max(initial=-1) + 1)
    ]
    link_columns = {
        "link_id": roads.links["link_id"],
        "geometry": roads.links["geometry"],
        "kind": pa.array(labels, mask=~has_kind),
        "places": poi_counts,
    }
    return ROAD_KINDS.build_table(link_columns), pa.Table.from_pylist(summary_rows, KINDS.schema)


def _count_nearby_pois(
    links: pa.Table, pois: pa.Table, category_indices: Ints, radius_m: float
) -> csr_array:
    """Return the weighted count of POIs near each link's midpoint (row), by category (column).

    A POI's weight falls with the distance of its access point, to zero at `radius_m`.
    """
    if not len(pois):
        return csr_array((len(links), 1))
    lines = shapely.from_wkb(links["geometry"].to_numpy())
    access_links = pois["link_id"].to_numpy()
    access_lengths_m = np.maximum(links["length_m"].to_numpy()[access_links], 1e-6)
    access_fractions = pois["offset_m"].to_numpy() / access_lengths_m
    access_points = _interpolate_lines(lines[access_links], access_fractions)
    midpoints = _interpolate_lines(lines, 0.5)
    projection = LocalProjection.from_points(access_points)
    poi_tree = KDTree(projection.to_xy(access_points))
    batches = []
    for rows in make_batch_slices(len(midpoints), _LINKS_PER_BATCH):
        link_tree = KDTree(projection.to_xy(midpoints[rows]))
        pairs = link_tree.sparse_distance_matrix(poi_tree, radius_m, output_type="ndarray")
        weights = 1 - (pairs["v"] / radius_m) ** 2
        shape = link_tree.n, category_indices.max() + 1
        batches.append(csr_array((weights, (pairs["i"], category_indices[pairs["j"]])), shape))
    return vstack(batches, format="csr")


def _interpolate_lines(lines: Geometries, fractions: Floats | float) -> Floats:
    """Return the coordinates at `fractions` of the length of `lines`."""
    return shapely.get_coordinates(
        shapely.line_interpolate_point(lines, fractions, normalized=True)
    )


def _compute_topic_weights(features: csr_array, topic_count: int) -> Floats:
    """Return the normalised weight of each NMF topic, a set of co-occurring categories, by row."""
    sample = features[:: max(1, features.shape[0] // _SAMPLE_SIZE)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # approximate topics are sufficient
        nmf = NMF(min(topic_count, *sample.shape), init="nndsvda", random_state=0).fit(sample)
        weights = nmf.transform(features) * np.linalg.norm(nmf.components_, axis=1)
    # The weights vary continuously. Emphasising the dominant topic creates density valleys.
    weights **= 3
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)


def _build_cluster_name(
    fractions: csr_array, is_member: Bools, categories: NDArray[np.str_]
) -> str:
    """Join the `categories` whose mean fraction in the cluster most exceeds the overall mean."""
    cluster_means = fractions[is_member].mean(axis=0)
    excess = cluster_means if is_member.all() else cluster_means - fractions.mean(axis=0)
    top_indices = np.argsort(-excess, kind="stable")[:_MAX_NAME_CATEGORIES]
    top_indices = top_indices[
        excess[top_indices] >= _MIN_NAME_EXCESS_RATIO * excess[top_indices[0]]
    ]
    return ", ".join(categories[top_indices]).replace("_", " ")
