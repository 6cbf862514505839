"""Turn probabilities: a multinomial logit model, combined with counts of observed turns."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
lazy from scipy.optimize import minimize

from drivescape.core.arrays import Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import find_sorted_indices
from drivescape.core.validation import check_type
from drivescape.horizon.turn_features import (
    TURN_FEATURES,
    compute_turn_features,
    list_turn_arcs,
    mark_legal_turns,
)
from drivescape.roads.graph import arc_to_link, is_forward, link_to_arc
from drivescape.roads.road_map import MapLike, RoadMap, resolve_map
from drivescape.storage.contracts.horizon import TURN_COUNTS
from drivescape.storage.files import write_atomically
from drivescape.storage.models import StorageFormat
from drivescape.storage.stored_results import find_source_command, read_current_tables

_FORMAT = StorageFormat("turn model", "TurnModel.save", version=1)

# The weight of a turn's alignment with the vehicle's direction of travel. That depends on the
# vehicle's history, so `PathFinder` applies it and `fit` leaves it unchanged.
ONWARD = "onward"

# Fitted on simulated drives; docs/tracking.md gives the method.
_DEFAULT_WEIGHTS = {
    "angle": 0.49,
    "angle_squared": -0.76,
    "class_drop": -0.11,
    "class_rise": -0.01,
    "access_drop": -1.25,
    "same_way": 0.23,
    "same_name": -0.08,
    "dead_end": -2.87,
    "ramp": 0.03,
    "stays_on_roundabout": -0.18,
    "through_traffic": 0.89,
    ONWARD: 1.2,
}
_PRIOR_TRIP_COUNT = 2.0  # the pseudo-count of the logit model at each junction
_L2_PENALTY = 1.0  # on the change from the initial weights
_MAX_WEIGHT = 10


@dataclass(frozen=True)
class TurnModel:
    """A model of the probability of each turn at a junction.

    `TurnModel()` has default weights that suit any map, and `fit` adapts it to a fleet's trips.

    Parameters
    ----------
    weights : dict of str to float, optional
        The logit weight of each turn feature. A missing feature has weight 0.
    counts : pyarrow.Table, optional
        The observed count of each turn. Defaults to no observations.

    Attributes
    ----------
    weights : dict of str to float
        The logit weight of each turn feature.
    counts : pyarrow.Table
        The observed count of each turn, keyed by OSM ids so that it survives a rebuild of the map.
    """

    weights: dict[str, float] = field(default_factory=_DEFAULT_WEIGHTS.copy)
    counts: pa.Table = field(default_factory=TURN_COUNTS.build_empty_table)

    def __repr__(self) -> str:
        return f"<TurnModel weights: {len(self.weights)}, observed turns: {len(self.counts):,}>"

    @classmethod
    def from_angle_and_class(cls, class_change_deg: float) -> Self:
        """Return the paper's rule: the smallest angle plus `class_change_deg` per class change."""
        class_features = ["class_drop", "class_rise", "access_drop"]
        return cls({"angle": -3.0} | dict.fromkeys(class_features, -class_change_deg / 30))

    def fit(self, traversals: pa.Table | str | os.PathLike[str], roads: MapLike) -> Self:
        """Return a new model that is also fitted to the turns in `traversals`.

        Parameters
        ----------
        traversals : pyarrow.Table, str or os.PathLike
            The `traversals` table of a result, or the output directory of `drivescape match` or
            `drivescape annotate`.
        roads : RoadMap, str or os.PathLike
            The map on which the traversals were matched, or its path.

        Returns
        -------
        TurnModel
            A model with refitted weights, and with the new turns added to the counts.

        Raises
        ------
        DrivescapeError
            If `traversals` was matched on another map, contains no legal turn, or is not from the
            latest run in its directory.
        """
        if isinstance(traversals, str | os.PathLike):
            command = find_source_command(traversals, "traversals", ("match", "annotate"))
            traversals = read_current_tables(traversals, ["traversals"], command)["traversals"]
        remedy = "Pass the `traversals` of a result, or the directory of a stored result."
        check_type("traversals", traversals, pa.Table, remedy)
        roads = resolve_map(roads, pois=False)
        turn_counts = _count_turns(traversals, roads)
        weights = _fit_weights(roads, turn_counts, self._weight_vector)
        return type(self)(
            weights=self.weights | dict(zip(TURN_FEATURES, weights.tolist(), strict=True)),
            counts=_merge_counts(self.counts, roads, turn_counts),
        )

    def probabilities(self, roads: MapLike) -> Floats:
        """Compute the probability of each turn of a map.

        Parameters
        ----------
        roads : RoadMap, str or os.PathLike
            The map, or the path of a built map or of an OSM file.

        Returns
        -------
        numpy.ndarray
            The probability of each of `roads.graph.turns`, given its incoming link and direction.
            An illegal turn has probability 0.
        """
        roads = resolve_map(roads, pois=False)
        turns = np.flatnonzero(mark_legal_turns(roads.graph))
        from_arc = list_turn_arcs(roads.graph)[0][turns]
        with_traffic = bool(self.weights.get("through_traffic"))
        features = compute_turn_features(roads, turns, with_traffic=with_traffic)
        prior = _normalise_by_group(np.exp(features @ self._weight_vector), from_arc)
        trip_counts = _PRIOR_TRIP_COUNT * prior
        if len(self.counts):
            keys = _build_turn_keys(roads, turns)
            observed = pa.table(keys | {"row": np.arange(len(turns))}).join(
                self.counts, list(keys), join_type="inner"
            )
            trip_counts[observed["row"].to_numpy()] += observed["count"].to_numpy()
        probabilities = np.zeros(len(roads.graph.turns))
        probabilities[turns] = _normalise_by_group(trip_counts, from_arc)
        return probabilities

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one Parquet file of the counts, with the weights in its metadata.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write. An existing file is replaced atomically.
        """
        metadata = {"turn_model": json.dumps(_FORMAT.add_version({"weights": self.weights}))}
        with write_atomically(Path(path)) as temporary_path:
            pq.write_table(self.counts.replace_schema_metadata(metadata), temporary_path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote.

        Parameters
        ----------
        path : str or os.PathLike
            The Parquet file.

        Returns
        -------
        TurnModel
            The stored model.

        Raises
        ------
        DrivescapeError
            If the file is missing, is not a turn model or has an unsupported format version.
        """
        file = Path(path)
        with _FORMAT.translate_errors(file):
            counts = pq.ParquetFile(file).read()
            description = json.loads((counts.schema.metadata or {})[b"turn_model"])
            weights = _FORMAT.check_version(description, file)["weights"]
        return cls(weights, counts.replace_schema_metadata())

    @property
    def _weight_vector(self) -> Floats:
        return np.array([self.weights.get(name, 0.0) for name in TURN_FEATURES])


def _fit_weights(roads: RoadMap, turn_counts: Ints, initial_weights: Floats) -> Floats:
    """Return the weights that maximise the penalised likelihood of `turn_counts`."""
    from_arc, _ = list_turn_arcs(roads.graph)
    is_legal = mark_legal_turns(roads.graph)
    junction_counts = np.bincount(from_arc, turn_counts * is_legal)[from_arc]
    turns = np.flatnonzero(is_legal & (junction_counts > 0))
    if not len(turns):
        raise DrivescapeError(
            "traversals contains no legal turn at a junction, so the model cannot be fitted. "
            "Pass the traversals of longer trips."
        )
    features = compute_turn_features(roads, turns)
    observed_counts = turn_counts[turns]

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        probabilities = _normalise_by_group(np.exp(features @ weights), from_arc[turns])
        penalty_gradient = _L2_PENALTY * (weights - initial_weights)
        penalty = penalty_gradient @ (weights - initial_weights) / 2
        expected_counts = junction_counts[turns] * probabilities
        gradient = (expected_counts - observed_counts) @ features + penalty_gradient
        return float(penalty - observed_counts @ np.log(probabilities)), gradient

    bounds = [(-_MAX_WEIGHT, _MAX_WEIGHT)] * len(initial_weights)
    return minimize(
        compute_loss_and_gradient, initial_weights, jac=True, method="L-BFGS-B", bounds=bounds
    ).x


def _merge_counts(counts: pa.Table, roads: RoadMap, turn_counts: Ints) -> pa.Table:
    """Return the table `counts` plus `turn_counts`, which is indexed by the turns of `roads`."""
    turns = np.flatnonzero(turn_counts)
    keys = _build_turn_keys(roads, turns)
    new_counts = TURN_COUNTS.build_table(keys | {"count": turn_counts[turns]})
    groups = pa.concat_tables([counts, new_counts]).group_by(list(keys), use_threads=False)
    sums = groups.aggregate([("count", "sum")])
    return TURN_COUNTS.build_table({key: sums[key] for key in keys} | {"count": sums["count_sum"]})


def _normalise_by_group(values: Floats, groups: Ints) -> Floats:
    """Return `values` scaled so that each group sums to 1."""
    values = np.maximum(values, 1e-300)
    return values / np.bincount(groups, values)[groups]


def _count_turns(traversals: pa.Table, roads: RoadMap) -> Ints:
    """Return how often each turn of `roads` occurs between consecutive `traversals`."""
    graph = roads.graph
    link = traversals["link_id"].to_numpy()
    if (link >= len(graph.way_ids)).any() or (graph.way_ids[link] != traversals["way_id"]).any():
        raise DrivescapeError(
            "traversals was matched on another map: its link ids do not agree with `roads`. "
            "Pass that map, or match the traces again on this one."
        )
    arc = link_to_arc(link, ~np.asarray(traversals["forward"]))
    is_consecutive = np.diff(traversals["seq"].to_numpy()) == 1
    driven_keys = (arc[:-1] * len(graph.arcs) + arc[1:])[is_consecutive]
    from_arc, to_arc = list_turn_arcs(graph)
    # Turns are sorted by incoming arc, then by outgoing arc. A key that is no turn gets -1.
    turns = find_sorted_indices(from_arc * len(graph.arcs) + to_arc, driven_keys)
    return np.bincount(turns[turns >= 0], minlength=len(from_arc))


def _build_turn_keys(roads: RoadMap, turns: Ints) -> dict[str, pa.Array]:
    """Return the key columns of `TURN_COUNTS` for the indices `turns`."""
    from_arc, to_arc = (arcs[turns] for arcs in list_turn_arcs(roads.graph))
    from_link = arc_to_link(from_arc)
    link_ends = [roads.links[name].take(from_link) for name in ("to_node", "from_node")]
    return {
        "from_way": roads.graph.way_ids[from_link],
        "from_forward": is_forward(from_arc),
        "via_node": pc.if_else(is_forward(from_arc), *link_ends),
        "to_way": roads.graph.way_ids[arc_to_link(to_arc)],
        "to_forward": is_forward(to_arc),
    }
