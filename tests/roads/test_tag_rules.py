import pytest

from drivescape.roads import tag_rules
from drivescape.roads.profiles import Profile

CAR = Profile.load("car")


def parse_tags(text):
    return dict(pair.split("=") for pair in text.split(","))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("highway=residential", (True, True)),
        ("highway=residential,oneway=yes", (True, False)),
        ("highway=residential,oneway=-1", (False, True)),
        ("highway=motorway", (True, False)),
        ("highway=motorway,oneway=no", (True, True)),
        ("highway=primary,junction=roundabout", (True, False)),
        ("highway=primary,junction=roundabout,oneway=no", (True, True)),
        ("highway=primary,junction=circular", (True, False)),
        ("highway=primary,junction=circular,oneway=no", (True, True)),
        ("highway=primary,oneway=no,oneway:motor_vehicle=yes", (True, False)),
        ("highway=primary,oneway=yes,oneway:bicycle=no", (True, False)),
        ("highway=primary,motor_vehicle:forward=no", (False, True)),
        ("highway=motorway,oneway=reversible", (True, True)),
        ("highway=primary,oneway=no,motor_vehicle:backward=no", (True, False)),
        ("highway=primary,vehicle:backward=no,motor_vehicle:backward=yes", (True, True)),
        ("highway=primary,vehicle:backward=no,motorcar=yes", (True, True)),
        ("highway=primary,access=no,motorcar:backward=yes", (False, True)),
        ("highway=primary,oneway=yes,oneway:bus=no", (True, False)),
        ("highway=primary,oneway=yes,oneway:conditional=-1 @ (16:00-19:00)", (True, True)),
    ],
)
def test_explicit_one_way_tags_override_implied_directions(text, expected):
    assert tag_rules.compute_allowed_directions(parse_tags(text), CAR) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("highway=service", "public"),
        ("access=no,motorcar=yes", "public"),
        ("access=yes,motor_vehicle=no", "no"),
        ("access=customers", "destination"),
        ("motor_vehicle=delivery;destination", "destination"),
        ("vehicle=permit", "private"),
        ("highway=busway", "no"),
        ("motor_vehicle=no,motor_vehicle:conditional=yes @ (06:00-11:00)", "destination"),
        ("motor_vehicle:conditional=no @ (weight>7.5)", "public"),
    ],
)
def test_most_specific_access_tag_takes_precedence(text, expected):
    assert tag_rules.compute_access_level(parse_tags(text), CAR) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("barrier=bollard", "block"),
        ("barrier=lift_gate", "gate"),
        ("barrier=gate,access=no", "block"),
        ("barrier=gate,motorcar=yes", "none"),
        ("barrier=toll_booth", "none"),
        ("barrier=bollard,bollard=rising", "gate"),
        ("barrier=sliding_beam", "gate"),
        ("barrier=border_control,motor_vehicle=no", "block"),
        ("barrier=kissing_gate", "block"),
        ("barrier=stile,access=yes", "block"),
        ("barrier=bus_trap", "block"),
        ("barrier=height_restrictor,maxheight=2.1", "none"),
    ],
)
def test_barrier_class_depends_on_type_and_access_tags(text, expected):
    assert tag_rules.classify_barrier(parse_tags(text), CAR) == expected


@pytest.mark.parametrize(
    ("tags", "car", "truck", "bus"),
    [
        ({"maxheight": "3.5"}, "public", "no", "public"),
        ({"maxheight": "4"}, "public", "public", "public"),
        ({"maxwidth:physical": "2.2"}, "public", "no", "no"),
        ({"maxweight": "7.5", "maxweight:bus": "none"}, "public", "no", "public"),
        ({"maxweightrating:hgv": "7.5"}, "public", "no", "public"),
        (
            {"maxweight": "7.5", "maxweight:conditional": "none @ destination"},
            *("public", "destination", "destination"),
        ),
        ({"hgv": "delivery"}, "public", "destination", "public"),
        ({"hgv:conditional": "no @ (weight>12)"}, "public", "no", "public"),
        ({"motorcar": "no", "psv": "yes"}, "no", "no", "public"),
        ({"motor_vehicle": "no", "motorcar": "yes"}, "public", "no", "no"),
        ({"highway": "busway", "access": "no"}, "no", "no", "public"),
        ({"motor_vehicle:forward": "no", "motor_vehicle:backward": "no"}, "no", "no", "no"),
    ],
)
def test_access_level_depends_on_profile(tags, car, truck, bus):
    profiles = map(Profile.load, ["car", "truck", "bus"])
    roads = [
        tag_rules.compute_road_attributes({"highway": "primary"} | tags, profile)
        for profile in profiles
    ]
    assert [road["access"] for road in roads] == [car, truck, bus]
