import geopandas
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drivescape import DrivescapeError, RoadZones


@pytest.fixture
def poi_writer(map_builder, tmp_path):
    map_builder.add_road((0, 0), (2000, 0), name="High Street")

    def write_pois(rows, name="places.csv", columns=("name", "category")):
        lon, lat = map_builder.projection([row[0] for row in rows], [10] * len(rows), inverse=True)
        frame = pd.DataFrame([row[1:] for row in rows], columns=columns)
        path = tmp_path / name
        if path.suffix == ".csv":
            frame.assign(Latitude=lat, Longitude=lon).to_csv(path, index=False)
        else:
            layer = geopandas.GeoDataFrame(
                frame, geometry=geopandas.points_from_xy(lon, lat), crs=4326
            )
            layer = layer.to_crs(25832)
            (layer.to_parquet if path.suffix == ".parquet" else layer.to_file)(path)
        return path

    return write_pois


def list_pois(roads):
    pois = roads.pois.sort_by("offset_m").select(["osm_type", "name", "category", "object_count"])
    return [tuple(row.values()) for row in pois.to_pylist()]


@pytest.mark.parametrize("name", ["places.csv", "places.parquet", "places.gpkg"])
def test_user_pois_retain_names_and_contribute_to_zones(map_builder, poi_writer, name):
    roads = map_builder.build_map(places=poi_writer([(500, "A, b=100% é", "Gas Station")], name))
    assert list_pois(roads) == [("own", "A, b=100% é", "fuel", 1)]
    assert "A, b=100% é (fuel)" in RoadZones(roads).table()["motor_service_area_pois"].to_pylist()


def test_user_poi_merges_with_duplicate_osm_object(map_builder, poi_writer):
    map_builder.add_node((100, 10), amenity="cafe", name="Bean")
    map_builder.add_node((400, 10), amenity="fast_food", name="Joe's")
    map_builder.add_node((700, 10), shop="clothes")
    map_builder.add_node((1000, 10), highway="bus_stop", name="Rathaus")
    rows = [
        (150, "Bean Coffee", "coffee_shop"),
        (420, "JOES", "restaurant"),
        (705, "One", "clothes"),
    ]
    rows += [(715, "Two", "clothes"), (1010, "Rathaus", "city hall"), (1500, "Bean", "cafe")]
    assert list_pois(map_builder.build_map(places=poi_writer(rows))) == [
        ("node", "Bean", "cafe", 2),
        ("node", "Joe's", "fast_food", 2),
        ("node", "One", "clothes_shop", 2),
        ("own", "Two", "clothes_shop", 1),
        ("node", "Rathaus", "bus_stop", 1),
        ("own", "Rathaus", "town_hall", 1),
        ("own", "Bean", "cafe", 1),
    ]


def test_category_is_read_from_osm_key_columns_and_struct_columns(map_builder, poi_writer):
    path = poi_writer([(9, "a", "fuel")], columns=("name", "amenity"))
    assert list_pois(map_builder.build_map(places=path)) == [("own", "a", "fuel", 1)]
    path = poi_writer(
        [(9, {"primary": "a"}, {"primary": "museum"})], "o.parquet", ("names", "categories")
    )
    assert pa.types.is_struct(pq.read_schema(path).field("names").type)
    assert list_pois(map_builder.build_map(places=path)) == [("own", "a", "museum", 1)]


def test_unknown_category_is_logged_and_can_be_mapped_in_taxonomy(
    cli, map_builder, poi_writer, tmp_path, caplog
):
    path = poi_writer([(100, "a", "cafe"), (300, "b", "7311"), (90_000, "c", "cafe")])
    command = ["build", map_builder.write_extract(), "--places", path, "--out", tmp_path / "map"]
    assert "1 POIs" in cli(*command).out
    assert "1 POI with no category in the taxonomy" in caplog.text
    assert "('7311')" in caplog.text
    assert "Excluded 1 POI outside the map" in caplog.text
    (tmp_path / "taxonomy.yaml").write_text("places: {7311: fuel}")
    assert "2 POIs" in cli(*command, "--taxonomy", tmp_path / "taxonomy.yaml").out
    (tmp_path / "taxonomy.yaml").write_text("places: {7311: petrol}")
    assert (
        "must be a category of the taxonomy, got 'petrol'"
        in cli(*command, "--taxonomy", tmp_path / "taxonomy.yaml").err
    )


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([(9, "a", "b")], ("name", "note"), "Add a column 'category'"),
        ([(9, "a", "b")], ("name", "category"), "'b'.. Map the categories"),
        ([(90_000, "a", "cafe")], ("name", "category"), "swapped"),
    ],
)
def test_file_without_usable_pois_raises_error(map_builder, poi_writer, rows, columns, message):
    with pytest.raises(DrivescapeError, match=message):
        map_builder.build_map(places=poi_writer(rows, columns=columns))
