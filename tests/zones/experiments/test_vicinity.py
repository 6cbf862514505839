import numpy as np
import pandas as pd
import pytest
import shapely

from drivescape import DrivescapeError, match
from drivescape.matching.settings import MatchSettings
from drivescape.zones.experiments.vicinity import VicinitySettings, find_vicinities
from drivescape.zones.labels import Labels, read_labels
from drivescape.zones.training.samples import match_samples


@pytest.fixture
def town_builder(map_builder):
    """A map with a shop every 100 m of a main road that bends at 300 m, at a driveway."""
    map_builder.add_road((0, 0), (300, 0), highway="secondary")
    map_builder.add_road((300, 0), (700, 300), highway="secondary")
    map_builder.add_road((300, 0), (400, 0), highway="service")
    for name, point in {
        "a": (50, 5),
        "b": (150, 5),
        "c": (250, 5),
        "d": (340, 35),
        "e": (420, 95),
    }.items():
        map_builder.add_node(point, shop="bakery", name=name)
    return map_builder


def make_labels(map_builder, *sections):
    lines = [
        shapely.LineString([map_builder.projection(*point, inverse=True) for point in section])
        for section in sections
    ]
    ids = [f"s{number}" for number in range(len(lines))]
    return Labels(ids, np.array(lines), {"busy": np.ones(len(lines), bool)})


@pytest.mark.parametrize(
    ("section", "length_m", "names"),
    [
        ([(40, 0), (260, 0)], 220, "abc"),
        ([(200, 0), (270, 0)], 200, "cd"),  # extended round the bend, not into the driveway
        ([(120, 0), (60, 0)], 120, "a"),  # extended westward until the road ends
        ([(0, 0), (300, 0), (380, 60)], 250, "bc"),  # trimmed to its middle
    ],
)
def test_vicinity_has_standard_length_and_expected_pois(town_builder, section, length_m, names):
    roads = town_builder.build_map()
    matched = match_samples(make_labels(town_builder, section), roads, MatchSettings())
    vicinities, pois = find_vicinities(*matched, roads, VicinitySettings())
    row = vicinities.to_pylist()[0]
    assert (row["length_m"], row["busy"]) == (pytest.approx(length_m, abs=0.5), True)
    assert town_builder.project_to_metres(row["geometry"]).length == pytest.approx(
        length_m, abs=0.5
    )
    assert "".join(sorted(pois["name"].to_pylist())) == names


def test_unmatched_section_is_reported_and_retained(town_builder, cli, tmp_path):
    labels = make_labels(
        town_builder, [(0, 0), (200, 0)], [(0, 900), (200, 900)], [(100, 0), (100, -200)]
    )
    frame = pd.DataFrame({"sample_id": labels.sample_ids, "busy": 1, "geometry": labels.lines})
    frame.to_csv(tmp_path / "labels.csv", index=False)
    arguments = ["--map", town_builder.write_extract(), "--out", tmp_path]
    result = cli("samples", tmp_path / "labels.csv", *arguments)
    assert "s1 (off_map)" in result.err
    assert "s2 (mismatch)" in result.err
    assert cli("vicinity", tmp_path, *arguments).code == 0
    vicinities = pd.read_parquet(tmp_path / "vicinities.parquet")
    assert vicinities.status.tolist() == ["matched", "off_map", "mismatch"]


def test_find_vicinities_rejects_samples_from_another_map(town_builder, helsinki):
    matched = match_samples(
        make_labels(town_builder, [(0, 0), (200, 0)]), town_builder.build_map(), MatchSettings()
    )
    with pytest.raises(DrivescapeError, match="another map"):
        find_vicinities(*matched, helsinki, VicinitySettings())


def test_labelled_sections_are_recovered_from_noisy_traces(repository_root, helsinki):
    """Add no noise to the end points, where no matcher can correct an error along the road."""
    lines = shapely.transform(
        read_labels(repository_root / "data/labels/helsinki.csv").lines, helsinki.projection.to_xy
    )
    rng = np.random.default_rng(0)
    frames = []
    for number, line in enumerate(lines):
        fractions = np.linspace(0, 1, round(line.length / 10))
        xy = shapely.get_coordinates(
            shapely.line_interpolate_point(line, fractions, normalized=True)
        )
        xy[1:-1] += rng.normal(0, 5, xy[1:-1].shape)
        lon, lat = helsinki.projection.to_lonlat(xy).T
        frames.append(pd.DataFrame({"trace_id": str(number), "lon": lon, "lat": lat}))
    routes = match(pd.concat(frames), helsinki).routes
    assert len(routes) == len(lines)
    matched_lines = shapely.transform(
        shapely.from_wkb(routes["geometry"]), helsinki.projection.to_xy
    )
    common_m = shapely.length(
        shapely.intersection(lines, shapely.buffer(matched_lines, 1, cap_style="flat"))
    ).sum()
    true_m = shapely.length(lines).sum()
    matched_m = shapely.length(matched_lines).sum()
    assert (true_m + matched_m - 2 * common_m) / true_m < 0.02
