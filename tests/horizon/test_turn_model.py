import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from drivescape import DrivescapeError, TurnModel, match
from drivescape.horizon.probable_path import PathFinder
from map_builder import sample_line


@pytest.fixture
def junction_map(map_builder):
    """Way 1 leads to a junction, where way 2 continues straight and way 3 turns left."""
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_road((100, 0), (300, 0))
    map_builder.add_road((100, 0), (100, 200))
    return map_builder.build_map(pois=False)


@pytest.fixture
def left_turn_result(map_builder, junction_map):
    """The match result of eight trips that turn left."""
    trace = map_builder.make_trace(sample_line((0, 0), (100, 0), (100, 200)))
    return match(pd.concat(trace.assign(trace_id=str(index)) for index in range(8)), junction_map)


def test_fitted_turn_counts_apply_to_rebuilt_map(
    map_builder, junction_map, left_turn_result, tmp_path
):
    traversals = left_turn_result.traversals
    TurnModel().fit(traversals, junction_map).save(tmp_path / "turns.parquet")
    model = TurnModel.load(tmp_path / "turns.parquet")
    assert model.counts["count"].to_pylist() == [8]
    assert model.fit(traversals, junction_map).counts["count"].to_pylist() == [16]

    map_builder.ways[0][0].insert(0, map_builder.add_node((-100, 0)))
    map_builder.add_road((0, 0), (0, -50))
    rebuilt = map_builder.build_map(pois=False)
    next_link = PathFinder(rebuilt, model).find_probable_path(1, True, 150).path[1]
    assert rebuilt.graph.way_ids[next_link.link_id] == 3
    assert next_link.probability > 0.8
    with pytest.raises(DrivescapeError, match="another map"):
        model.fit(traversals, rebuilt)


def test_fit_and_probabilities_accept_paths(junction_map, left_turn_result, tmp_path):
    junction_map.save(tmp_path / "map")
    pq.write_table(left_turn_result.traversals, tmp_path / "traversals.parquet")
    expected = TurnModel().fit(left_turn_result.traversals, junction_map)
    model = TurnModel().fit(tmp_path, str(tmp_path / "map"))
    assert model == expected
    np.testing.assert_array_equal(
        model.probabilities(tmp_path / "map"), expected.probabilities(junction_map)
    )


def test_fit_rejects_invalid_traversals(junction_map, left_turn_result, tmp_path):
    with pytest.raises(DrivescapeError, match=r"has no traversals\.parquet"):
        TurnModel().fit(tmp_path, junction_map)
    with pytest.raises(DrivescapeError, match="traversals must be a Table, got MatchResult"):
        TurnModel().fit(left_turn_result, junction_map)
    with pytest.raises(DrivescapeError, match="no legal turn"):
        TurnModel().fit(left_turn_result.traversals[:1], junction_map)


def test_turn_model_repr_counts_weights_and_turns(junction_map, left_turn_result):
    model = TurnModel().fit(left_turn_result.traversals, junction_map)
    assert repr(model) == "<TurnModel weights: 12, observed turns: 1>"
