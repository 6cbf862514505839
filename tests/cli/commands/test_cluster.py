"""The `cluster` command."""

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TRUE_CLUSTERS = np.repeat([0, 1], [120, 80])
SPEEDS = 20 * TRUE_CLUSTERS + np.random.default_rng(0).normal(size=200)


@pytest.fixture
def cluster_runner(cli, tmp_path):
    """A function that runs `cluster` on `columns`, and returns the outcome and the table."""

    def run_cluster(columns, *options):
        pq.write_table(pa.table(columns), tmp_path / "in.parquet")
        outcome = cli(
            "cluster", tmp_path / "in.parquet", "--out", tmp_path / "out.parquet", *options
        )
        return outcome, pq.read_table(tmp_path / "out.parquet") if outcome.code == 0 else None

    return run_cluster


def test_cluster_keeps_all_rows_and_leaves_incomplete_rows_unassigned(cluster_runner):
    columns = {
        "trip_id": np.arange(200) % 2 * 1000,
        "speed": [np.nan, None, np.inf, *SPEEDS[3:]],
        "wheels": [4] * 200,
        "blank": pa.nulls(200, pa.float64()),
        "cluster": ["existing"] * 200,
    }
    outcome, table = cluster_runner(columns)
    assert table["cluster"].to_pylist() == [None] * 3 + TRUE_CLUSTERS[3:].tolist()
    assert table.column_names == [*list(columns)[:-1], "input_cluster", "cluster"]
    assert "Columns used: speed." in outcome.out
    assert "constant or empty: wheels, blank" in outcome.out
    assert "without a cluster: 3" in outcome.out


@pytest.mark.parametrize(
    "names",
    [
        ["lat", "lon"],
        ["start_lat", "endLongitude"],
        ["Latitude (deg)", "Long"],
        ["x", "y"],
        ["tripId", "Vehicle ID", "driver", "osmid", "from_node"],
    ],
    ids=str,
)
def test_cluster_excludes_coordinates_and_ids_by_default(cluster_runner, names):
    outcome, table = cluster_runner(
        {"speed": SPEEDS} | dict.fromkeys(names, np.arange(200) % 2 * 50)
    )
    assert table["cluster"].to_pylist() == TRUE_CLUSTERS.tolist()
    assert f"ids or coordinates: {', '.join(names)}." in outcome.out


def test_cluster_uses_measurements_with_coordinate_like_names(cluster_runner):
    names = ["lat_accel", "accel_x", "latency", "grid", "trips", "x"]
    outcome, _ = cluster_runner(dict.fromkeys(names, SPEEDS))
    assert f"Columns used: {', '.join(names)}." in outcome.out


@pytest.mark.parametrize(("other_column", "options"), [("id", []), ("speed", ["--column", "lat"])])
def test_cluster_uses_coordinates_when_requested_or_only_numeric_column(
    cluster_runner, other_column, options
):
    outcome, _ = cluster_runner({"lat": SPEEDS, other_column: np.arange(200)}, *options)
    assert "Columns used: lat." in outcome.out


def test_cluster_uses_selected_columns_in_faithful_mode(cluster_runner):
    columns = {"Speed": SPEEDS, "other": np.arange(200) % 2 * 500}
    _, table = cluster_runner(columns, "--column", "speed", "--faithful", "--demand", 2)
    assert table["cluster"].to_pylist() == TRUE_CLUSTERS.tolist()


def test_cluster_assigns_one_cluster_to_constant_rows(cluster_runner):
    assert cluster_runner({"a": [1, 1, 1]})[1]["cluster"].to_pylist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "epsg"), [("a.parquet", 3067), ("a.gpkg", 3067), ("a.geojson", 4326)]
)
def test_cluster_preserves_geoparquet_crs(cli, tmp_path, name, epsg):
    path = tmp_path / "places.parquet"
    points = geopandas.points_from_xy(TRUE_CLUSTERS, TRUE_CLUSTERS, crs=3067)
    geopandas.GeoDataFrame({"speed": SPEEDS}, geometry=points).to_parquet(path)
    assert cli("cluster", path, "--out", tmp_path / name).code == 0
    frame = (geopandas.read_parquet if name.endswith("parquet") else geopandas.read_file)(
        tmp_path / name
    )
    assert (frame.crs.to_epsg(), frame["cluster"].nunique()) == (epsg, 2)
    assert frame.to_crs(3067).geometry.x.tolist() == pytest.approx(points.x, abs=0.1)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": pa.array([], pa.float64())}, [], "has no rows"),
        ({"a": ["x"]}, [], "no numbers to cluster by"),
        ({"a": ["x"]}, ["--column", "a"], "'x' is not a number"),
        ({"a": [1]}, ["--column", "b"], "has no column 'b'"),
        ({"a": [1, 2, None, None], "b": [None, None, 1, 2]}, [], "Every row"),
        ({"a": [1]}, ["--demand", 2], "--faithful"),
    ],
)
def test_cluster_rejects_invalid_input(cluster_runner, columns, options, message):
    outcome, _ = cluster_runner(columns, *options)
    assert outcome.code == 2
    assert message in outcome.err


def test_cluster_rejects_non_parquet_file(cli, tmp_path):
    (tmp_path / "a.csv").write_text("a\n1")
    assert "Give a Parquet" in cli("cluster", tmp_path / "a.csv", "--out", tmp_path / "b.csv").err
