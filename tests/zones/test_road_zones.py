import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import shapely

from drivescape import DrivescapeError, RoadZones, ZoneModel
from map_builder import make_rectangle


def compute_zone_frame(roads):
    table = RoadZones(roads).table().to_pandas()
    return table.assign(way_id=roads.graph.way_ids[table["link_id"]])


def test_fuel_station_labels_only_adjacent_segments(map_builder):
    map_builder.add_road((0, 0), (5000, 0), highway="primary")
    map_builder.add_node((2000, 15), amenity="fuel", name="Tank")
    segments = compute_zone_frame(map_builder.build_map())
    assert (segments["start_m"][1:].to_numpy() == segments["end_m"][:-1].to_numpy()).all()
    lengths_m = shapely.length(map_builder.project_to_metres(segments["geometry"]))
    assert lengths_m == pytest.approx(segments["end_m"] - segments["start_m"], abs=0.01)
    assert lengths_m.sum() == pytest.approx(5000, abs=0.1)
    zone = segments[segments["motor_service_area"]]
    assert 1800 < zone["start_m"].min() < 1950
    assert 2050 < zone["end_m"].max() < 2200
    assert set(zone["motor_service_area_pois"]) == {"Tank (fuel)"}
    assert segments["motor_service_area_pois"].count() == len(zone)


def test_zones_exclude_back_street_tunnel_and_motorway(map_builder):
    front_way_id = map_builder.add_road((0, 0), (200, 0))
    map_builder.add_road((0, 80), (200, 80))
    map_builder.add_road((0, 5), (200, 5), tunnel="yes")
    map_builder.add_road((0, 35), (200, 35), highway="motorway")
    for x in range(20, 190, 12):
        map_builder.add_node((x, -10), shop="clothes", name=f"Shop {x}")
    map_builder.add_way(*make_rectangle(80, 10, 40, 15), amenity="police", name="Police")
    segments = compute_zone_frame(map_builder.build_map())
    for label in ("shopping_zone", "security_zone"):
        assert set(segments["way_id"][segments[label]]) == {front_way_id}
    assert segments["shopping_zone_pois"].dropna().str.count("clothes_shop").eq(3).all()


def test_roads_without_access_to_a_dense_centre_are_not_in_it(map_builder):
    street_way_ids = {map_builder.add_road((0, y), (600, y)) for y in (-60, 0, 60)}
    map_builder.add_road((0, 25), (600, 25), tunnel="yes", highway="primary")
    map_builder.add_road((0, -30), (600, -30), highway="motorway")
    for x, y in product(range(0, 600, 6), (-70, -50, -10, 10, 50, 70)):
        map_builder.add_node((x, y), shop="clothes", name=f"Shop {x} {y}")
    segments = compute_zone_frame(map_builder.build_map())
    assert set(segments["way_id"][segments["shopping_zone"]]) == street_way_ids


def test_probability_keeps_rising_with_the_size_of_a_centre(map_builder):
    shop_counts = (20, 40, 80)
    for index, shop_count in enumerate(shop_counts):
        y = 5000 * index
        map_builder.add_road((0, y), (200, y))
        for x in np.linspace(0, 200, shop_count):
            map_builder.add_node((x, y + 10), shop="clothes", name=f"Shop {x}")
    segments = compute_zone_frame(map_builder.build_map())
    assert segments["shopping_zone"].all()
    probabilities = segments.groupby("way_id")["shopping_zone_probability"].mean()
    assert (np.diff(probabilities) > 0.05).all()


def test_segment_result_is_independent_of_other_requested_links(helsinki):
    full_table = RoadZones(helsinki).table()
    links = np.random.default_rng(0).integers(len(helsinki.links), size=40)
    expected = full_table.filter(np.isin(full_table["link_id"], links))
    zones = RoadZones(helsinki)
    assert zones.table(links).equals(expected)
    individual_probabilities = np.concatenate(
        [zones.pieces([link]).probabilities for link in np.unique(links)]
    )
    for column, label in enumerate(zones.model.labels):
        assert (individual_probabilities[:, column] == expected[f"{label}_probability"]).all()
    assert zones.table([]).schema == full_table.schema


def test_around_classifies_off_road_positions(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_node((1000, 1000), amenity="fuel", name="Tank")
    zones = RoadZones(map_builder.build_map())
    lon, lat = map_builder.projection([1010, 1400], [1000, 1000], inverse=True)
    is_positive = zones.around([*lon, np.nan, -171], [*lat, 0, -48]) >= zones.model.thresholds
    assert np.argwhere(is_positive).tolist() == [
        [0, zones.model.labels.index("motor_service_area")]
    ]


def test_road_zones_accepts_empty_pois_and_rejects_missing_pois(map_builder):
    map_builder.add_road((0, 0), (0.5, 0))
    assert not compute_zone_frame(map_builder.build_map())[ZoneModel.pretrained().labels].any(
        axis=None
    )
    with pytest.raises(DrivescapeError, match="drivescape pois"):
        RoadZones(map_builder.build_map(pois=False))


@pytest.mark.parametrize("links", [[-1], [10**6], [0.5]])
def test_pieces_rejects_invalid_link_ids(helsinki, links):
    with pytest.raises(DrivescapeError, match="this map's link ids"):
        RoadZones(helsinki).pieces(links)


def test_road_zones_accepts_paths_for_map_and_model(map_builder, tmp_path):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_node((50, 10), amenity="fuel", name="Tank")
    roads = map_builder.build_map()
    roads.save(tmp_path / "map")
    model = replace(ZoneModel.pretrained(), labels=list("abcde"))
    model.save(tmp_path / "model")
    zones = RoadZones(str(tmp_path / "map"), tmp_path / "model")
    assert zones.table().equals(RoadZones(roads, model).table())


def test_road_zones_names_parameter_when_type_is_invalid(helsinki):
    with pytest.raises(DrivescapeError, match="roads must be a RoadMap, got int"):
        RoadZones(1)
    with pytest.raises(DrivescapeError, match="model must be a ZoneModel, got int"):
        RoadZones(helsinki, 1)


def test_reprs_report_counts(map_builder):
    map_builder.add_road((0, 0), (120, 0))
    zones = RoadZones(
        map_builder.build_map(), replace(ZoneModel.pretrained(), labels=list("abcde"))
    )
    assert repr(zones) == "<RoadZones links: 1, labels: a, b, c, d, e>"
    assert repr(zones.pieces()) == "<LinkSegments segments: 3, labels: 5>"


def test_prediction_imports_no_training_library(helsinki, tmp_path):
    helsinki.save(tmp_path)
    script = (
        "import sys; from drivescape import RoadMap, RoadZones;"
        "RoadZones(RoadMap.load(sys.argv[1])).table([0]);"
        "sys.exit(bool({'torch', 'sklearn', 'osmium', 'scipy.stats'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 0


def compute_max_shopping_probability(map_builder):
    return (
        compute_zone_frame(map_builder.build_map())
        .query("way_id == 1")["shopping_zone_probability"]
        .max()
    )


def test_shop_proxies_raise_shopping_probability_when_map_is_incomplete(map_builder):
    map_builder.add_road((0, 0), (200, 0), highway="secondary")
    for x in range(20, 200, 30):
        map_builder.add_node(
            (x, 12), amenity=("cafe", "bank", "restaurant")[x // 30 % 3], name=f"Place {x}"
        )
    for x in (70, 130):
        map_builder.add_node((x, -12), shop="clothes", name=f"Shop {x}")
    for x in range(-900, 900, 30):
        map_builder.add_node(
            (x, 900), amenity=("school", "bank", "fuel")[x // 30 % 3], name=f"Far {x}"
        )
    incomplete_map_probability = compute_max_shopping_probability(map_builder)
    for x in range(-900, 900, 8):
        map_builder.add_node((x, 1400), shop="clothes", name=f"Far shop {x}")
    assert incomplete_map_probability > ZoneModel.pretrained().thresholds[0]
    assert incomplete_map_probability > compute_max_shopping_probability(map_builder) + 0.15


def test_zone_includes_forecourt_and_excludes_adjacent_driveway(map_builder):
    map_builder.add_road(*[(x, 0) for x in (-300, -30, 30, 60, 300)], highway="primary")
    forecourt = map_builder.add_road((-30, 0), (-20, 30), (20, 30), (30, 0), highway="service")
    map_builder.add_road((60, 0), (60, 150), highway="service", service="driveway")
    map_builder.add_node((0, 33), amenity="fuel", name="Tank")
    assert set(
        compute_zone_frame(map_builder.build_map()).query("motor_service_area")["way_id"]
    ) == {
        1,
        forecourt,
    }


def test_classification_succeeds_when_signals_outnumber_pois(map_builder):
    map_builder.add_road(*[(x, 0) for x in range(0, 1300, 65)])
    for x in range(0, 1300, 65):
        map_builder.add_node((x, 0), highway="traffic_signals")
    map_builder.add_node((600, 10), amenity="fuel", name="Tank")
    assert compute_zone_frame(map_builder.build_map())["motor_service_area"].any()
