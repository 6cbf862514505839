"""The zones of fixes and visits, and the public interface of `annotate`."""

import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from drivescape import DrivescapeError, RoadZones, ZoneModel, annotate
from drivescape.storage.contracts.traces import TRACES
from drivescape.trips.annotate import Annotation
from log_builder import LogBuilder
from map_builder import START_TIME, make_rectangle, sample_line
from simulated_drives import simulate_random_drive

HIGH_STREET_LINK_LENGTH_M = 1500


def find_zone_extent_m(roads, label):
    """Return where the zone `label` starts and ends on `high_street`, from the zones table."""
    segments = RoadZones(roads).table().to_pandas().query(label)
    link_start_m = HIGH_STREET_LINK_LENGTH_M * segments.link_id
    return (segments.start_m + link_start_m).min(), (segments.end_m + link_start_m).max()


@pytest.fixture
def trace_path(high_street, tmp_path):
    """A CSV file of a drive along `high_street`, with one stop."""
    log = LogBuilder((0, 0)).drive_to((600, 0)).add_stop(600, 60).drive_to((3000, 0))
    path = tmp_path / "log.csv"
    log.make_trace(high_street).assign(vehicle_id="van").to_csv(path, index=False)
    return path


@pytest.mark.parametrize("step_m", [10, 1000])
@pytest.mark.parametrize("is_eastbound", [True, False])
def test_visit_bounds_are_exact_at_any_sampling_interval(high_street, step_m, is_eastbound):
    roads = high_street.build_map()
    points = sample_line((0, 0), (3000, 0), step_m=step_m)
    direction = 1 if is_eastbound else -1
    trace = high_street.make_trace(points[::direction], np.arange(len(points)) * step_m / 10)
    visits = annotate(trace, roads).visits.to_pandas()[::direction]
    assert visits.zone.tolist() == ["motor_service_area", "security_zone"]
    assert visits.speed_limit_kmh.tolist() == [50, 30]
    assert visits.street.iloc[0] == "<b>High</b> Street"
    assert visits.pois.iloc[1] == "police"
    for visit in visits.itertuples():
        start_m, end_m = find_zone_extent_m(roads, visit.zone)
        entry_distance_m = start_m if is_eastbound else 3000 - end_m
        entry_s = (visit.entered_at - START_TIME).total_seconds()
        exit_x, _ = high_street.projection(visit.exit_lon, visit.exit_lat)
        assert visit.distance_m == pytest.approx(end_m - start_m, abs=0.1)
        assert entry_s == pytest.approx(entry_distance_m / 10, abs=0.2)
        assert exit_x == pytest.approx(end_m if is_eastbound else start_m, abs=0.1)
        assert (visit.mean_speed_kmh, visit.top_speed_kmh) == pytest.approx((36, 36), abs=0.5)


def test_fix_zones_equal_zones_of_link_segment(helsinki):
    rng = np.random.default_rng(0)
    traces = pd.concat(
        simulate_random_drive(helsinki, rng, 1, 4)[0].assign(trace_id=str(index))
        for index in range(5)
    )
    result = annotate(traces, helsinki)
    fixes = result.fixes.to_pandas().query("zone_source == 'road'")
    segments = RoadZones(helsinki).table().to_pandas()
    pairs = fixes.merge(segments, on="link_id", suffixes=("", "_segment"))
    pairs = pairs.query("start_m < offset_m < end_m")
    assert len(pairs) > 0.9 * len(traces)
    assert pairs[result.labels].any(axis=None)
    for column in [*result.labels, *(f"{label}_probability" for label in result.labels)]:
        assert pairs[column].tolist() == pairs[f"{column}_segment"].tolist()


def test_zone_is_entered_once_when_noisy_stop_is_on_boundary(high_street):
    roads = high_street.build_map()
    boundary = (find_zone_extent_m(roads, "motor_service_area")[0], 0)
    points = np.array(
        [*sample_line((0, 0), boundary), *[boundary] * 200, *sample_line(boundary, (1000, 0))]
    )
    points += np.random.default_rng(0).normal(0, 5, points.shape)
    result = annotate(high_street.make_trace(points), roads)
    assert np.count_nonzero(np.diff(result.fixes["motor_service_area"])) == 2
    assert len(result.visits) == 1


def test_zones_come_from_surroundings_when_off_road(high_street):
    high_street.add_node((1500, 400), amenity="fuel")
    points = [*sample_line((1200, 0), (1500, 0), (1500, 400)), (np.nan, np.nan), (1500, 400)]
    trace = high_street.make_trace(points, shopping_zone="user value")
    result = annotate(trace, high_street.build_map())
    fixes = result.fixes.to_pandas()
    assert fixes.zone_source[[0, 70]].tolist() == ["road", "surroundings"]
    assert fixes.motor_service_area[[0, 70, 71]].tolist() == [False, True, None]
    assert pd.isna(fixes.zone_source[71])
    assert fixes.input_shopping_zone[0] == "user value"
    assert result.visits["on_road"].to_pylist() == [False]


def test_annotate_accepts_untimed_and_empty_traces(high_street):
    roads = high_street.build_map()
    untimed_trace = high_street.make_trace(sample_line((0, 0), (1000, 0)), False)
    visit = annotate(untimed_trace, roads).visits.to_pylist()[0]
    assert visit["distance_m"] > 50
    assert visit["entered_at"] is visit["mean_speed_kmh"] is None
    assert len(annotate(TRACES.build_empty_table(), roads).visits) == 0


@pytest.mark.parametrize(("gap_s", "expected_parked_s"), [(60, 0), (600, 546), (3600, 3546)])
def test_off_road_visit_continues_across_gap(map_builder, gap_s, expected_parked_s):
    map_builder.add_road((0, 0), (1000, 0))
    map_builder.add_way(*make_rectangle(100, 200, 800, 300), landuse="military", name="Barracks")
    map_builder.add_road((0, 900), (1000, 900))
    points = [*sample_line((200, 300), (240, 300)), *sample_line((700, 300), (740, 300))]
    trace = map_builder.make_trace(points, [*range(5), *range(gap_s, gap_s + 5)])
    visits = annotate(trace, map_builder.build_map()).visits
    assert visits["parked_s"].to_pylist() == pytest.approx([expected_parked_s], abs=5)


def test_annotate_accepts_map_and_model_paths(high_street, trace_path, repository_root):
    model_directory = repository_root / "tests/stored/format-2/zones"
    expected = annotate(trace_path, high_street.build_map(), ZoneModel.load(model_directory))
    actual = annotate(trace_path, str(high_street.write_extract()), model_directory)
    assert actual == expected
    assert actual.provenance == expected.provenance


def test_annotation_repr_lists_row_counts(high_street, trace_path):
    text = repr(annotate(trace_path, high_street.build_map()))
    assert text.startswith("<Annotation fixes: 311 rows, ")
    assert text.endswith("trips: 2 rows, stops: 1 row, visits: 2 rows, passages: 0 rows>")


def test_load_returns_tables_labels_and_provenance(high_street, trace_path, cli, tmp_path):
    map_path = high_street.write_extract()
    cli("annotate", trace_path, "--map", map_path, "--out", tmp_path / "annotated")
    loaded = Annotation.load(str(tmp_path / "annotated"))
    expected = annotate(trace_path, map_path)
    assert loaded == expected
    assert loaded.provenance.maps == expected.provenance.maps
    assert loaded.provenance.models == expected.provenance.models


def test_load_opens_directory_of_earlier_release(repository_root):
    directory = repository_root / "tests/stored/format-2/annotated"
    loaded = Annotation.load(directory)
    assert loaded.labels == ZoneModel.pretrained().labels
    assert loaded.trips == pq.read_table(directory / "trips.parquet")
    assert loaded.provenance is None


def test_load_rejects_missing_and_stale_tables(
    high_street, trace_path, cli, repository_root, tmp_path
):
    directory = tmp_path / "annotated"
    map_path = high_street.write_extract()
    cli("annotate", trace_path, "--map", map_path, "--out", directory, "--format", "csv")
    with pytest.raises(DrivescapeError, match=r"fixes\.parquet"):
        Annotation.load(directory)
    shutil.copy(repository_root / "tests/stored/format-2/annotated/trips.parquet", directory)
    with pytest.raises(DrivescapeError, match=r"trips\.parquet did not come from the latest"):
        Annotation.load(directory)
