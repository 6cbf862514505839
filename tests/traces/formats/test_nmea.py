import datetime as dt

import pytest

from trace_files import LONG_TIMES, format_nmea_sentence


def make_rmc(hhmmss, minutes, status="A"):
    return format_nmea_sentence(
        f"GPRMC,{hhmmss},{status},4830.0,N,011{minutes:05.2f},E,10,90,040325,,"
    )


def make_gga(hhmmss, minutes):
    return format_nmea_sentence(f"GPGGA,{hhmmss},4830.0,N,011{minutes:05.2f},E,1,08,0.9,5,M,0,M,,")


def test_sentences_merge_by_epoch_when_rates_differ(trace_reader, caplog):
    lines = []
    for second in range(20):
        lines.append(make_gga(f"1200{second:02}.00", second))
        lines += [make_rmc(f"1200{second:02}.00", second)] * (second % 10 == 3)
    fixes = trace_reader(*lines, name="a.nmea")
    assert fixes["time"] == [dt.datetime.fromisoformat(time) for time in LONG_TIMES[:20]]
    assert fixes["hdop"] == [0.9] * 20
    assert [index for index, speed in enumerate(fixes["speed"]) if speed] == [3, 13]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("sentences", "expected_minutes"),
    [
        pytest.param(
            [
                (make_sentence, "120000", index)
                for index in range(3)
                for make_sentence in (make_gga, make_rmc)
            ],
            [0, 1, 2],
            id="several fixes with one integer-second time",
        ),
        pytest.param(
            [
                sentence
                for index in range(3)
                for sentence in (
                    (make_gga, f"12000{index}.38", index),
                    (make_rmc, f"12000{index}", index),
                )
            ],
            [0, 1, 2],
            id="times of different precision",
        ),
        pytest.param(
            [
                (make_sentence, f"12000{index}", index)
                for make_sentence in (make_gga, make_rmc)
                for index in range(3)
            ],
            [0, 1, 2],
            id="one type lags",
        ),
    ],
)
def test_each_epoch_yields_exactly_one_fix(trace_reader, sentences, expected_minutes):
    fixes = trace_reader(
        *(make_sentence(hhmmss, minutes) for make_sentence, hhmmss, minutes in sentences),
        name="a.nmea",
    )
    assert fixes["lon"] == pytest.approx([11 + minutes / 60 for minutes in expected_minutes])
    assert None not in fixes["speed"] + fixes["hdop"]


def test_no_fix_rmc_invalidates_gga_of_same_epoch(trace_reader, caplog):
    lines = [make_rmc("120000", 0), make_gga("120001", 1), make_rmc("120001", 1, "V")]
    assert len(trace_reader(*lines, name="a.nmea")["lat"]) == 1
    assert "Excluded 2 NMEA sentences for which the receiver reports no valid fix" in caplog.text
    assert len(trace_reader(*lines[1:], name="a.nmea")["lat"]) == 1


def test_no_fix_sentences_are_excluded_and_dead_reckoning_is_read(trace_reader):
    rmc = [
        format_nmea_sentence(f"GPRMC,12000{second},{status},6030.0,N,02457.0,E,1,0,140324,,,{mode}")
        for second, (status, mode) in enumerate(["AA", "AN", "VE", "VN"])
    ]
    gga = [
        format_nmea_sentence(f"GPGGA,12000{second},6030.0,N,02457.0,E,{quality},08,0.9,5,M,0,M,,")
        for second, quality in enumerate("106")
    ]
    for lines in (rmc, gga):
        assert [time.second for time in trace_reader(*lines, name="a.nmea")["time"]] == [0, 2]


@pytest.mark.parametrize("order", [1, -1])
def test_each_drive_uses_date_of_its_zda_sentence(trace_reader, order):
    lines = [
        format_nmea_sentence(text)
        for day, hhmmss in ((14, "170000"), (15, "080000"), (17, "090000"))
        for text in [
            f"GPZDA,{hhmmss},{day},03,2024,00,00",
            f"GPGGA,{hhmmss},6030.0,N,02457.0,E,1,08,0.9,5,M,0,M,,",
        ][::order]
    ]
    times = trace_reader(*lines, name="a.nmea")["time"]
    assert [(time.day, time.hour) for time in times] == [(14, 17), (15, 8), (17, 9)]
