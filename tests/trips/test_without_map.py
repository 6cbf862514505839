"""`annotate`, `summarise` and their pages without a map."""

import numpy as np
import pandas as pd
import pytest
import shapely

from drivescape import Annotation, DrivescapeError, annotate, match, show, summarise
from geofence_helpers import write_shapes
from log_builder import LogBuilder
from map_builder import START_TIME, MapBuilder

ORIGINS = {
    "germany": (9.0, 48.0),
    "auckland": (174.8, -36.9),
    "chile": (-70.9, -53.2),
    "antimeridian": (179.9905, -16.8),  # it crosses the depot
    "south_pole": (0.0, -89.995),
    "north_pole": (-90.0, 89.991),
    "projection_antipode": (-123.4, -48.5),  # 44 km from it
}


def make_log():
    """Drive 1 km to a depot, park for 10 minutes, and drive 1 km on."""
    return LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(600, 10).drive_to((2000, 0))


def write_depot(builder, path, name="Depot"):
    # Near a pole, a long edge that is straight in degrees is curved in metres.
    depot = shapely.box(805, -100, 1205, 100).segmentize(20)
    return write_shapes(builder, path, [depot], name=[name])


def to_seconds(times):
    return (times.to_pandas() - START_TIME).dt.total_seconds().tolist()


@pytest.fixture
def depot_result(map_builder, tmp_path):
    geofences = write_depot(map_builder, tmp_path / "depot.geojson")
    return annotate(make_log().make_trace(map_builder), geofences=geofences)


def test_road_attributes_are_null_and_nothing_is_logged(caplog, high_street, depot_result):
    assert not caplog.get_records("setup")
    result = depot_result
    assert set(result.fixes["status"].to_pylist()) == {"off_map"}
    for name in ("link_id", "speed_limit_kmh", "zone_source", *result.labels):
        assert result.fixes[name].null_count == len(result.fixes)
    assert all(result.stops[label].null_count == 1 for label in result.labels)
    assert result.provenance.maps == []
    mapped = annotate(make_log().make_trace(high_street), high_street.build_map())
    for name in ("traversals", "routes", "passages"):
        assert getattr(result, name).equals(getattr(mapped, name)[:0])


def test_results_are_equal_anywhere_on_earth(tmp_path):
    builders = {name: MapBuilder(tmp_path, *origin) for name, origin in ORIGINS.items()}
    traces = pd.concat(
        make_log().make_trace(builder, noise_m=0.3).assign(trace_id=name)
        for name, builder in builders.items()
    )
    geofences = [
        write_depot(builder, tmp_path / f"{name}.parquet", name)
        for name, builder in builders.items()
    ]
    result = annotate(traces, None, geofences=geofences)
    count = len(ORIGINS)
    assert result.trips["distance_m"].to_pylist() == pytest.approx([1000] * 2 * count, abs=15)
    assert result.stops["duration_s"].to_pylist() == pytest.approx([600] * count, abs=5)
    assert result.stops["place"] == result.stops["vehicle"]
    assert sorted(result.visits["zone"].to_pylist()) == sorted(ORIGINS)
    assert to_seconds(result.visits["entered_at"]) == pytest.approx([80.5] * count, abs=0.2)
    assert to_seconds(result.visits["left_at"]) == pytest.approx([720.5] * count, abs=0.2)

    alone = annotate(traces[traces.trace_id == "chile"], geofences=geofences).trips.to_pandas()
    together = result.trips.to_pandas().query("vehicle == 'chile'")
    pd.testing.assert_frame_equal(alone, together.reset_index(drop=True))


def test_outlier_has_its_own_status_and_adds_no_distance(map_builder):
    log = LogBuilder((0, 0)).drive_to((2000, 0))
    log.points[100] = (1000, 5000)
    result = annotate(log.make_trace(map_builder, noise_m=0.3))
    assert np.flatnonzero(result.fixes["status"].to_numpy() != "off_map").tolist() == [100]
    assert result.fixes["status"][100].as_py() == "outlier"
    assert result.trips["distance_m"].to_pylist() == pytest.approx([2000], abs=10)


def test_stop_place_across_antimeridian_is_at_its_stops(tmp_path):
    builder = MapBuilder(tmp_path, 180.0, -16.8)
    log = LogBuilder((-900, 0)).drive_to((-100, 0)).add_stop(600, 10)
    log.drive_to((100, 0)).add_stop(600, 10).drive_to((900, 0))
    path = write_shapes(builder, tmp_path / "a.parquet", [shapely.box(-300, -99, 300, 99)])
    places = summarise(annotate(log.make_trace(builder), geofences=path)).stop_places
    assert places["stops"].to_pylist() == [2]
    position = builder.project_to_metres(places["geometry"].to_pandas())
    assert shapely.distance(position[0], shapely.Point(0, 0)) < 5


def test_summary_has_days_and_geofence_coverage(depot_result):
    summary = summarise(depot_result)
    assert summary.days["trips"].to_pylist() == [2]
    assert not len(summary.road_speeds)
    assert summary.stop_places["place"].to_pylist() == ["Depot"]
    coverage = summary.coverage.to_pandas().fillna("unknown").set_index(["dimension", "value"])
    assert coverage.share["zone"].to_dict() == pytest.approx({"unknown": 1, "Depot": 0.2}, abs=0.02)
    assert coverage.share["road_class"].to_dict() == {"unknown": 1}


def test_summarise_with_map_warns_of_result_without_one(caplog, high_street, depot_result):
    summary = summarise(depot_result, high_street.build_map())
    assert summary.days.equals(summarise(depot_result).days)
    assert caplog.text.count("was made without a map") == 1


@pytest.mark.parametrize("has_provenance", [True, False])
def test_result_with_map_requires_it(high_street, has_provenance):
    result = annotate(make_log().make_trace(high_street), high_street.build_map())
    if not has_provenance:
        tables = {name: value for name, value in vars(result).items() if name != "labels"}
        tables = {name: table.replace_schema_metadata() for name, table in tables.items()}
        result = Annotation(**tables, labels=result.labels)
    for function in (summarise, show):
        with pytest.raises(DrivescapeError, match=r"roads.* is required"):
            function(result)


def test_rule_requires_map(map_builder, tmp_path):
    (tmp_path / "rules.yaml").write_text("near_school: {near: school, within_m: 100}")
    with pytest.raises(DrivescapeError, match=r"'near_school' selects features of a map.*--map"):
        annotate(make_log().make_trace(map_builder), geofences=tmp_path / "rules.yaml")


def test_trace_at_antipode_of_map_is_an_error_that_suggests_omitting_it(high_street, tmp_path):
    trace = make_log().make_trace(MapBuilder(tmp_path, -171.0, -48.1))
    with pytest.raises(DrivescapeError, match="omit --map"):
        match(trace, high_street.build_map())


def test_commands_write_results_and_pages(cli, open_page, map_builder, depot_result, tmp_path):
    make_log().make_trace(map_builder).to_csv(tmp_path / "van.csv", index=False)
    annotated, summary = tmp_path / "annotated", tmp_path / "summary"
    options = ("--geofences", tmp_path / "depot.geojson", "--out", annotated)
    first = cli("annotate", tmp_path / "van.csv", *options)
    second = cli("summarise", annotated, "--out", summary)
    assert (first.code, first.err, second.code, second.err) == (0, "", 0, "")
    distance = f"{depot_result.trips['distance_m'].to_numpy().sum() / 1000:.1f} km"
    assert f"Fixes: 261 accepted. Trips: 2, {distance}." in first.out
    assert distance in second.out
    assert Annotation.load(annotated).visits["zone"].to_pylist() == ["Depot"]

    show(annotated).save(tmp_path / "shown.html")
    for path in (tmp_path / "shown.html", summary / "report.html"):
        text = open_page(path).locator("body").inner_text()
        assert "Depot" in text
        assert "OpenStreetMap" not in text
