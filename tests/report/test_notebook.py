"""The arguments and the return value of `show`."""

import re
from dataclasses import replace

import pytest

from drivescape import Assessment, DrivescapeError, annotate, assess_drivers, match, show, summarise
from map_builder import sample_line
from simulated_fleets import NO_PTARL_SETTINGS


@pytest.fixture
def trace(high_street):
    return high_street.make_trace(sample_line((0, 0), (900, 0)))


def test_show_accepts_map_path_as_subject(high_street, tmp_path):
    roads = high_street.build_map()
    roads.save(tmp_path / "map")
    for path in (tmp_path / "map", str(tmp_path / "map"), high_street.write_extract()):
        assert show(path) == show(roads)


def test_show_accepts_map_path_as_roads(high_street, trace, tmp_path):
    roads = high_street.build_map()
    roads.save(tmp_path / "map")
    annotation = annotate(trace, roads)
    for result in (annotation, summarise(annotation, roads)):
        for path in (tmp_path / "map", str(high_street.write_extract())):
            assert show(result, path) == show(result, roads)


def test_show_accepts_output_directory_as_subject(high_street, trace, cli, tmp_path):
    roads = high_street.build_map()
    roads.save(map_path := tmp_path / "map")
    trace.to_parquet(log_path := tmp_path / "log.parquet")
    annotation = annotate(log_path, roads)
    for command, source, expected in [
        ("match", log_path, match(log_path, roads)),
        ("annotate", log_path, annotation),
        ("summarise", tmp_path / "annotate", summarise(annotation, roads)),
    ]:
        assert cli(command, source, "--map", map_path, "--out", tmp_path / command).code == 0
        assert show(tmp_path / command, map_path) == show(expected, roads)


def test_show_accepts_directory_of_saved_assessment(trace, tmp_path):
    result = assess_drivers(trace, settings=NO_PTARL_SETTINGS)
    result.save(directory := tmp_path / "drivers")
    loaded = Assessment.load(directory)
    assert (loaded.drivers, loaded.provenance) == (result.drivers, result.provenance)
    assert show(directory) == show(replace(result, notices=loaded.notices))
    (directory / "metrics.json").unlink()
    with pytest.raises(DrivescapeError, match=r"metrics\.json is missing or damaged"):
        show(directory)


def test_show_rejects_directory_with_results_of_several_commands(tmp_path):
    for name in ("fixes.parquet", "days.parquet"):
        (tmp_path / name).touch()
    with pytest.raises(DrivescapeError, match="subject is ambiguous"):
        show(tmp_path)


def test_show_requires_roads_for_match_result(high_street, trace):
    result = match(trace, high_street.build_map())
    with pytest.raises(DrivescapeError, match=r"roads is required .* MatchResult"):
        show(result)


def test_show_rejects_unsupported_subject():
    with pytest.raises(DrivescapeError, match=r"subject must be .* got int"):
        show(1)


def test_page_repr_is_one_short_line(high_street):
    assert re.fullmatch(r"<Page [\d,]+ characters of HTML>", repr(show(high_street.build_map())))
