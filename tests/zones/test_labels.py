import geopandas
import pytest
import shapely

from drivescape.core.errors import DrivescapeError
from drivescape.storage.contracts.zone_experiments import LABELLED_SAMPLES
from drivescape.storage.contracts.zone_samples import SAMPLES, VICINITIES
from drivescape.storage.contracts.zones import SAMPLE_ZONES, ZONES
from drivescape.zones.labels import RESERVED_NAMES, find_label_file, read_labels

LINE = '"LINESTRING (24.95 60.17, 24.96 60.17)"'


@pytest.fixture
def csv_reader(tmp_path):
    def write_and_read(header, *rows, geometry=LINE, **options):
        path = tmp_path / "town.csv"
        path.write_text(f"{header},WKT\n" + "".join(f"{row},{geometry}\n" for row in rows))
        return read_labels(path, **options)

    return write_and_read


def convert_to_lists(labels):
    return {name: values.tolist() for name, values in labels.values.items()}


def test_built_in_label_counts_match_documentation(repository_root):
    regions = [read_labels(path) for path in (repository_root / "data/labels").glob("*.csv")]
    assert sum(len(labels.lines) for labels in regions) == 1543 + 263
    assert {len(labels.values) for labels in regions} == {5}
    assert {
        name: sum(labels.values[name].sum() for labels in regions) for name in regions[0].values
    } == {
        "shopping_zone": 221 + 41,
        "tourist_zone": 150 + 18,
        "public_station": 115 + 18,
        "motor_service_area": 161 + 31,
        "security_zone": 112 + 19,
    }


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("TRUE", "FALSE"), ("Yes", " no"), ("x", ""), ("1.0", "0.00E+00")]
)
def test_read_labels_parses_boolean_spellings(csv_reader, yes, no):
    labels = csv_reader("Sample ID,road,school", f"007,High St,{yes}", f"008,Low St,{no}")
    assert labels.sample_ids == ["007", "008"]
    assert convert_to_lists(labels) == {"school": [True, False]}


def test_read_labels_accepts_string_path_and_has_short_repr(repository_root):
    labels = read_labels(str(repository_root / "data/labels/helsinki.csv"), ["shopping_zone"])
    assert repr(labels) == f"<Labels sections: {len(labels.lines)}, labels: shopping_zone>"


def test_blank_column_is_label_when_blank_means_false(csv_reader):
    assert convert_to_lists(csv_reader("school,harbour,notes", "x,,", ",,")) == {
        "school": [True, False],
        "harbour": [False, False],
    }


def test_missing_ids_are_generated_without_collisions(csv_reader):
    assert csv_reader("school", "1", "0").sample_ids == ["town-001", "town-002"]
    assert csv_reader("id,school", ",1", "town-001,0").sample_ids == ["town-001+", "town-001"]


def test_mainly_numeric_column_is_excluded_with_warning(csv_reader, caplog):
    assert convert_to_lists(csv_reader("school,lanes", "1,2", "0,1", "0,3")) == {
        "school": [True, False, False]
    }
    assert "'lanes' is not read as a label, as 2 of its 3 values" in caplog.text


def test_label_columns_selects_columns_by_name(csv_reader):
    labels = csv_reader("lanes,School", "1,1", "1,0", "2,0", label_columns=["school"])
    assert convert_to_lists(labels) == {"school": [True, False, False]}
    assert csv_reader("road", "High St", label_columns=[]).values == {}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["school", "1", "0", "O"], "line 4, column 'school': 'O' is not a label value"),
        (["school,port", "x,", ",xx", ","], "line 3, column 'port': 'xx'"),
        (["school", "1", "", "0"], "line 3, column 'school': an empty cell"),
        (["id,school", "a,1", "a,0"], "line 3, column 'id': 'a' is also the id on line 2"),
        (["school,lanes", "1,1", "0,1"], "labels or road attributes: lanes.*--label"),
        (["school,oneway", "1,yes", "0,no"], "labels or road attributes: oneway"),
        (["school,port", "1,maybe", "0,maybe", "0,yes"], "column 'port': 'maybe'.*--label"),
        (["road", "High St"], "no label column"),
        (["school,school", "1,0"], "two columns called 'school'"),
        (["status", "yes"], "cannot be called 'status'"),
        (["school"], "contains no road sections"),
    ],
)
def test_invalid_cell_error_reports_location(csv_reader, rows, message):
    with pytest.raises(DrivescapeError, match=message):
        csv_reader(*rows)


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ("", "has no geometry"),
        ("LINESTRING (24.95 60.17", "not a valid geometry"),
        ("POINT (24.95 60.17)", "not one continuous line"),
        ('"MULTILINESTRING ((0 0, 1 1), (2 2, 3 3))"', "not one continuous line"),
        ('"LINESTRING (1 1, 1 1)"', "zero length"),
        ('"LINESTRING (385000 6672000, 385100 6672000)"', "not in degrees"),
    ],
)
def test_invalid_geometry_error_reports_line(csv_reader, geometry, message):
    with pytest.raises(DrivescapeError, match=f"line 2.*{message}"):
        csv_reader("school", "1", geometry=geometry)


@pytest.mark.parametrize(
    ("suffix", "crs"), [(".gpkg", 3067), (".geojson", 4326), (".geojson", 3857)]
)
def test_gis_file_is_reprojected_and_merged(tmp_path, suffix, crs):
    linestrings = [[(24.96, 60.17), (24.95, 60.17)], [(24.95, 60.17), (24.95, 60.18)]]
    frame = geopandas.GeoDataFrame(
        {"sample_id": ["007", "008"], "school": [True, False], "port": [0, 1]},
        geometry=[shapely.MultiLineString(linestrings), shapely.MultiLineString(linestrings[:1])],
        crs=4326,
    )
    frame.to_crs(crs).to_file(tmp_path / f"town{suffix}")
    labels = read_labels(tmp_path / f"town{suffix}")
    assert labels.sample_ids == ["007", "008"]
    assert convert_to_lists(labels) == {"school": [True, False], "port": [False, True]}
    expected_line = shapely.LineString([(24.96, 60.17), (24.95, 60.17), (24.95, 60.18)])
    assert labels.lines[0].equals_exact(expected_line, 1e-7)


def test_read_labels_rejects_corrupt_geopackage(tmp_path):
    (tmp_path / "town.gpkg").write_text("not a database")
    with pytest.raises(DrivescapeError, match="Cannot read"):
        read_labels(tmp_path / "town.gpkg")


def test_find_label_file_selects_by_region_name(tmp_path):
    (tmp_path / "town-center.csv").touch()
    assert find_label_file(tmp_path, "town") is None
    assert find_label_file(tmp_path / "absent", "town") is None
    (tmp_path / "town.xlsx").touch()
    with pytest.raises(DrivescapeError, match="It is empty"):
        read_labels(find_label_file(tmp_path, "town"))
    (tmp_path / "town.gpkg").touch()
    assert find_label_file(tmp_path, "town") == tmp_path / "town.gpkg"
    (tmp_path / "town.csv").touch()
    with pytest.raises(DrivescapeError, match=r"town\.csv, town\.gpkg\. Keep one"):
        find_label_file(tmp_path, "town")


def test_read_labels_rejects_invalid_geojson_feature(tmp_path):
    path = tmp_path / "town.geojson"
    path.write_text('{"type": "FeatureCollection", "features": [{"type": "feature"}]}')
    with pytest.raises(DrivescapeError, match="feature 1"):
        read_labels(path)


def test_reserved_names_equal_fixed_columns_of_label_tables():
    tables = (SAMPLES, VICINITIES, LABELLED_SAMPLES, ZONES, SAMPLE_ZONES)
    names = {name for table in tables for name in table.schema.names}
    assert names == RESERVED_NAMES
