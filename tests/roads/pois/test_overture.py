import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import shapely
import yaml

from drivescape import DrivescapeError
from drivescape.roads.pois import taxonomy as taxonomy_module
from drivescape.roads.pois.names import extract_street_names
from drivescape.roads.pois.taxonomy import Taxonomy
from drivescape.roads.pois.user_pois import read_user_pois

TAXONOMY = Taxonomy.load()
BUILT_IN_PATH = Path(taxonomy_module.__file__).with_name("taxonomy.yaml")
BOUNDS = np.array([9.0, 49.0, 11.0, 51.0])
GEO_METADATA = {"geo": json.dumps({"primary_column": "geometry", "columns": {"geometry": {}}})}
# Name, category, confidence, operating status and longitude
PLACES = [
    ("Far", "cafe", 0.9, "open", 40.0),
    ("Bean", "coffee_shop", 0.9, "open", 10.0),
    ("Dents", "auto_body_shop", None, "temporarily_closed", 10.1),
    ("Unsure", "cafe", 0.59, "open", 10.2),
    ("Gone", "cafe", 0.9, "permanently_closed", 10.3),
    ("Flats", "landmark_and_historical_building", 0.9, "open", 10.4),
    ("Odd", "no_such_label", 0.9, "open", 10.5),
]


def make_record(schema_version, name, category, confidence, status):
    record = {
        "type": "place",
        "names": {"primary": name},
        "confidence": confidence,
        "operating_status": status,
        "brand": {"names": {"primary": "Chain"}, "wikidata": "Q1"},
        "addresses": [{"freeform": "12 Main St Ste 3"}],
    }
    if schema_version == "early":
        record["names"] = {"common": [{"value": name, "language": "local"}]}
        record["brand"] = {"names": {"common": [{"value": "Chain"}]}, "wikidata": "Q1"}
        return record | {"categories": {"main": category, "alternate": ["unlisted"]}}
    if schema_version == "middle":
        return record | {"categories": {"primary": category, "alternate": ["unlisted"]}}
    taxonomy = {"primary": "unlisted", "hierarchy": ["unlisted_root", category, "unlisted"]}
    return record | {"taxonomy": taxonomy, "basic_category": None}


def write_places(directory, schema_version, file_format):
    records = [make_record(schema_version, *place[:4]) for place in PLACES]
    lons = [place[4] for place in PLACES]
    path = directory / f"places.{file_format}"
    if file_format.startswith("geojson"):
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": [lon, 50]},
                "properties": record,
            }
            for record, lon in zip(records, lons, strict=True)
        ]
        if file_format == "geojson":
            features = [{"type": "FeatureCollection", "features": features}]
        path.write_text("\n".join(map(json.dumps, features)))
    elif file_format == "geoparquet":
        for record, lon in zip(records, lons, strict=True):
            record["geometry"] = shapely.Point(lon, 50).wkb
            record["bbox"] = {"xmin": lon, "xmax": lon, "ymin": 50.0, "ymax": 50.0}
        table = pa.Table.from_pylist(records, metadata=GEO_METADATA)
        pq.write_table(table, path, row_group_size=2)
    else:
        for record, lon in zip(records, lons, strict=True):
            nested = {key: value for key, value in record.items() if isinstance(value, dict | list)}
            record |= {key: json.dumps(value) for key, value in nested.items()}
            record |= {"lon": lon, "lat": 50.0}
        write_table = pyarrow.csv.write_csv if file_format == "csv" else pq.write_table
        write_table(pa.Table.from_pylist(records), path)
    return path


def read_places(path, keys=("name",)):
    def is_near_map(geometries):
        return shapely.intersects(shapely.box(*BOUNDS), geometries)

    tables, dropped_counts = read_user_pois(path, TAXONOMY, is_near_map, BOUNDS, 0.6)
    rows = [
        row
        for objects in tables
        for row in zip(
            objects.osm_ids.tolist(),
            np.array(list(TAXONOMY.categories))[objects.categories].tolist(),
            *(objects.tags.get_column(key).to_pylist() for key in keys),
            strict=True,
        )
    ]
    return rows, dropped_counts


@pytest.mark.parametrize("schema_version", ["early", "middle", "current"])
@pytest.mark.parametrize("file_format", ["geoparquet", "geojson", "geojsonseq", "csv", "parquet"])
def test_every_schema_and_format_gives_the_same_pois(tmp_path, schema_version, file_format):
    path = write_places(tmp_path, schema_version, file_format)
    rows, dropped_counts = read_places(path, ("name", "brand", "addr:street", "wikidata"))
    assert rows == [
        (2, "cafe", "Bean", "Chain", "Main Street", None),
        (3, "car_repair", "Dents", "Chain", "Main Street", None),
    ]
    reasons = ("beyond_the_map", "closed", "low_confidence", "excluded_category", "not_in_taxonomy")
    assert dropped_counts == {f"own_{reason}": 1 for reason in reasons}


def test_hive_partitions_supply_columns_and_other_themes_are_skipped(tmp_path, caplog):
    for partition, lon in (
        ("theme=places/category=far", 40.0),
        ("theme=places/category=Gas%20Station", 10.0),
        ("theme=buildings/category=hotel", 10.0),
    ):
        (tmp_path / partition).mkdir(parents=True)
        table = pa.table({"name": ["a"], "Longitude": [lon], "Latitude": [50.0]})
        pq.write_table(table, tmp_path / partition / "part-0.zstd.parquet")
    rows, dropped_counts = read_places(tmp_path)
    assert rows == [(1, "fuel", "a")]
    assert dropped_counts["own_beyond_the_map"] == 1
    assert "1 file of an Overture theme other than places" in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"lon": [40.0, 10.0], "lat": [50.0, None]}, "row 2, column 'lat'.* has no position"),
        ({"east": [10.0, 10.0]}, "has no positions. Add lat and lon"),
        ({"lon": [50.0, 50.0], "lat": [10.0, 10.0]}, "swapped"),
        ({"x": [10, 10], "y": [50, 50], "names": ["{'primary': a}"] * 2}, "is not valid JSON"),
    ],
)
def test_invalid_parquet_table_raises_error(tmp_path, columns, message):
    pq.write_table(pa.table(columns | {"category": ["cafe"] * 2}), tmp_path / "places.parquet")
    with pytest.raises(DrivescapeError, match=message):
        read_places(tmp_path)


@pytest.mark.parametrize(
    ("cells", "expected_ids", "warning"),
    [
        (["0.6", "0.59", ""], [1, 3], "1 POI with a confidence below"),
        (["95", "1", "60"], [1, 3], "read as a percentage"),
        (["95%", "40 %", "N/A"], [1, 3], "read as a percentage"),
        (["high", "low", ""], [1, 2, 3], "'high' is not a number"),
        (["5", "1", "3"], [1, 2, 3], "'5' is not a confidence"),
    ],
)
def test_confidence_scale_is_converted_or_reported(tmp_path, caplog, cells, expected_ids, warning):
    lines = ["lon,lat,category,confidence", *(f"10,50,cafe,{cell}" for cell in cells)]
    (tmp_path / "places.csv").write_text("\n".join(lines))
    assert [row[0] for row in read_places(tmp_path)[0]] == expected_ids
    assert warning in caplog.text


def test_min_confidence_option_selects_pois(cli, map_builder, tmp_path):
    map_builder.add_road((0, 0), (500, 0))
    lon, lat = map_builder.projection([100, 300], [10, 10], inverse=True)
    table = pa.table({"lon": lon, "lat": lat, "category": ["cafe"] * 2, "confidence": [0.5, 0.7]})
    pq.write_table(table, path := tmp_path / "places.parquet")
    command = ["build", map_builder.write_extract(), "--places", path, "--out", tmp_path / "map"]
    assert "1 POIs" in cli(*command).out
    assert "2 POIs" in cli(*command, "--min-confidence", "0.5").out
    assert "--min-confidence" in cli(*command, "--min-confidence", "0.9").err
    assert "less than or equal to 1" in cli(*command, "--min-confidence", "60").err


def get_category(taxonomy, label, is_overture=True):
    names = [*taxonomy.categories, "excluded", "unknown"]
    return names[taxonomy.classify_label(label, is_overture=is_overture)]


def test_overture_labels_override_misleading_patterns():
    expected = {
        "tire_shop": "car_parts",
        "machine_shop": "workshop",
        "online_shop": "excluded",
        "wholesale_store": "excluded",
        "seafood_market": "food_shop",
        "smoothie_juice_bar": "cafe",
        "hair_color_bar": "hairdresser",
        "driving_school": "office",
        "law_schools": "university",
        "school_sports_team": "excluded",
        "tax_law": "office",
        "b2b_science_and_technology": "office",
        "cardiology": "doctor",
        "souvenir_store": "gift_shop",
        "jail_or_prison": "prison",
        "apartments": "excluded",
        "bus_station": "bus_stop",
    }
    assert {label: get_category(TAXONOMY, label) for label in expected} == expected


def test_other_sources_keep_the_taxonomy_meaning():
    expected = {
        "bus_station": "bus_station",
        "apartment": "guest_house",
        "Auto Body Shop": "car_repair",
        "Motorway Service": "unknown",
        "lake;cafe": "cafe",
    }
    assert {label: get_category(TAXONOMY, label, False) for label in expected} == expected


def test_user_taxonomy_overrides_overture_mapping(tmp_path):
    path = tmp_path / "taxonomy.yaml"
    path.write_text("places: {train_station: rail_station, gym: null, '*_law': bank}")
    labels = ("train_station", "gym", "tax_law", "dentist")
    categories = [get_category(Taxonomy.load(path), label) for label in labels]
    assert categories == ["rail_station", "excluded", "bank", "doctor"]
    path.write_text("categories: {dentist: {rules: [amenity=dentist]}}")
    assert get_category(Taxonomy.load(path), "dentist") == "dentist"
    assert get_category(Taxonomy.load(path), "tax_law") == "unknown"


def test_mapping_names_only_built_in_categories():
    entries = yaml.safe_load(BUILT_IN_PATH.with_name("overture.yaml").read_text())["categories"]
    assert {name for entry in entries for name in entry} - {*TAXONOMY.categories} == {"(excluded)"}


def test_extract_street_names_removes_house_and_unit_numbers():
    expected = {
        "100 3rd St #4": "3rd Street",
        "5-7 Geary Blvd, Floor 2": "Geary Boulevard",
        "1400 K St NW": "K Street Northwest",
        "Hauptstraße 5a": "Hauptstraße",
        "12, rue de Rivoli": "rue de Rivoli",
        "Calle 26 #13-19": "Calle 26",
        "42": None,
    }
    assert extract_street_names(pa.array(expected)).to_pylist() == list(expected.values())
