import pytest

from drivescape.roads.tag_values import parse_duration_s, parse_length_m, parse_weight_t


@pytest.mark.parametrize(
    ("parse_value", "texts", "expected"),
    [
        (parse_length_m, ["3.5", "3,5", "3.5m", "3.50 metres", "350 cm", "3.5;4"], 3.5),
        (
            parse_length_m,
            ["11'6\"", "11' 6''", "11 ft 6 in", "11\u20196\u201d", "11.5 ft"],
            3.505,
        ),
        (parse_length_m, ["default", "none", "below_default", "0", "3-4", "3 t", ""], None),
        (parse_weight_t, ["7.5", "7,5 t", "7.5T", "7500 kg", "7,500 kg"], 7.5),
        (parse_weight_t, ["5 st", "10000 lbs", "10,000 lbs"], 4.536),
    ],
)
def test_quantities_are_parsed_from_common_formats(parse_value, texts, expected):
    assert [parse_value(text) for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("20", 1200), ("1:05", 3900), ("00:02:30", 150), ("PT1H30M", 5400), ("0", None), ("?", None)],
)
def test_parse_duration_returns_seconds_or_none(text, expected):
    assert parse_duration_s(text) == expected
