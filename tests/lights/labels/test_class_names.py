import pytest

from drivescape.lights.labels.class_names import OTHER, UNKNOWN, LightClass, parse_class_name
from drivescape.lights.records import GO, STOP, WARNING


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("trafficLight-GreenLeft", LightClass(GO, is_arrow=True)),
        ("Traffic Light (amber)", LightClass(WARNING)),
        ("red_yellow", LightClass(STOP)),
        ("traffic light", LightClass(UNKNOWN)),
        ("off", LightClass(UNKNOWN)),
        ("pedestrian_green", LightClass(UNKNOWN)),
        ("red and green", LightClass(UNKNOWN)),
        ("stop sign", LightClass(OTHER)),
        ("red car", LightClass(OTHER)),
        ("pedestrian", LightClass(OTHER)),
    ],
)
def test_parse_class_name_returns_light_only_when_all_words_are_known(name, expected):
    assert parse_class_name(name) == expected
