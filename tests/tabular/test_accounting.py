from collections import Counter

from drivescape.tabular.accounting import ExclusionReason, format_exclusions


def test_format_exclusions_truncates_source_list():
    sources = [
        (f"{index}.gpx", Counter({(ExclusionReason.UNTIMED_POINT, ""): 2})) for index in range(5000)
    ]
    assert format_exclusions(sources) == [
        "Excluded 10,000 points without a time: 0.gpx (2), 1.gpx (2), 2.gpx (2), and 4,997 more."
    ]
