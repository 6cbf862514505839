"""The pages in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from drivescape import (
    DriverSettings,
    RoadZones,
    annotate,
    assess_drivers,
    match,
    show,
    summarise,
)
from map_builder import sample_line

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def round_trip_traces(high_street):
    """An outward trace with an outlier, the next day's return, and a trace without positions."""
    outward = high_street.make_trace(
        sample_line((0, 0), (3000, 0)), trace_id="outward", vehicle_id=MARKUP
    )
    outward.loc[150, "lat"] += 0.004
    back = high_street.make_trace(
        sample_line((3000, 0), (0, 0)), trace_id="back", vehicle_id=MARKUP
    )
    back["time"] += pd.Timedelta(days=1)
    invalid = outward[:3].assign(trace_id="invalid", vehicle_id="Jörg", lat=np.nan)
    return pd.concat([outward, back, invalid])


@pytest.fixture
def trip_report(cli, round_trip_traces, high_street, tmp_path):
    round_trip_traces.to_csv(tmp_path / "drive.csv", index=False)
    options = ["--map", high_street.write_extract(), "--out", tmp_path / "trip"]
    assert cli("annotate", tmp_path / "drive.csv", *options).code == 0
    return tmp_path / "trip/report.html"


@pytest.fixture
def page_writer(tmp_path):
    """A function that passes its arguments to `show`, and returns the saved page's path."""

    def write_page(*arguments):
        show(*arguments).save(tmp_path / "page.html")
        return tmp_path / "page.html"

    return write_page


def get_rows(page, table_id):
    return page.locator(f"#{table_id} tbody tr")


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_trip_page_explains_rejected_fix_and_synchronises_views(open_page, trip_report):
    page = open_page(trip_report)
    expect(get_rows(page, "trip-index")).to_have_count(3)
    page.fill("#search", "jorg")
    expect(get_rows(page, "trip-index")).to_contain_text(["No trip was found"])
    page.fill("#search", "outward")
    get_rows(page, "trip-index").click()
    expect(page.locator("#breadcrumbs")).to_contain_text(MARKUP)
    expect(page.locator(".legend")).to_contain_text("Motor service area")
    expect(page.locator("#visits")).to_contain_text("</title><script>alert(1)</script>")
    expect(page.locator(".map .map-label")).to_have_text(["<b>High</b> Street"])

    page.check("#hide-matched")
    get_rows(page, "fixes").filter(has_text="Rejected").click()
    expect(page.locator(".details")).to_contain_text(re.compile(r"Rejected fix.*It is 44\d m"))
    expect(page.locator("#timeline")).to_have_attribute("aria-valuenow", "150")
    page.uncheck("#hide-matched")
    page.locator("#timeline").press("ArrowRight")
    expect(page.locator(".details h3")).to_have_text("Matched fix")
    expect(page.locator('#fixes [aria-current="true"]')).to_contain_text("Matched")
    page.go_back()
    expect(page.locator("#breadcrumbs")).to_have_text("All vehicles")


def test_trip_page_shows_local_times(open_page, trip_report, round_trip_traces):
    page = open_page(trip_report)
    local_time = round_trip_traces["time"].iloc[0].tz_convert(page.inner_text("#time-zone"))
    assert local_time.utcoffset()
    expect(page.locator("#trip-index")).to_contain_text(f"{local_time:%Y-%m-%d %H:%M:%S}")


def test_trip_page_selects_fix_on_map_tap(open_page, trip_report):
    page = open_page(trip_report, phone=True)
    page.select_option("#grouping", "days")
    get_rows(page, "trip-index").first.locator("button").tap()
    expect(page.locator("#fix-details")).to_be_visible()
    page.locator(".map").tap()
    expect(page.locator('#fixes [aria-current="true"]')).to_have_count(1)
    assert is_within_viewport(page)


def test_trip_page_reports_truncated_fixes(
    open_page, page_writer, round_trip_traces, high_street, monkeypatch
):
    monkeypatch.setattr("drivescape.report.trip_page._MAX_FIXES", 100)
    roads = high_street.build_map()
    page = open_page(page_writer(annotate(round_trip_traces, roads), roads))
    expect(page.locator(".warning")).to_contain_text(f"100 of {len(round_trip_traces)} fixes")
    get_rows(page, "trip-index").filter(has_text="back").click()
    expect(page.locator("#messages")).to_contain_text("does not include the fixes")


def test_notebook_displays_map_and_match_without_times(open_page, high_street, tmp_path):
    roads = high_street.build_map()
    result = match(high_street.make_trace(sample_line((0, 0), (900, 0)), False), roads)
    cell = tmp_path / "cell.html"
    cell.write_text(show(roads)._repr_html_() + show(result, roads)._repr_html_(), "utf-8")
    page = open_page(cell)
    map_frame, match_frame = (page.frame_locator("iframe").nth(index) for index in (0, 1))
    map_frame.locator(".ready .map").press("Enter")
    expect(map_frame.locator(".details")).to_contain_text("Secondary, 1.5 km")
    get_rows(match_frame, "trip-index").click()
    expect(match_frame.locator("#breadcrumbs button")).to_have_count(4)
    expect(get_rows(match_frame, "fixes").first).to_contain_text("Row 1")


@pytest.fixture
def driver_report(high_street, page_writer):
    """The report of two drivers who each brake harshly once a day, from well above the limit."""
    speeds = np.r_[np.full(50, 22.0), 17, 12, 7, np.full(60, 7.0)]
    points = [(x, 0) for x in np.cumsum(speeds)]
    frames = []
    for name, day_count in ((MARKUP, 14), ("Bo", 2)):
        for day in range(day_count):
            frame = high_street.make_trace(points, trace_id=f"{name}-{day:02}", driver_id=name)
            frames.append(frame.assign(time=frame["time"] + pd.Timedelta(days=day)))
    roads = high_street.build_map()
    settings = DriverSettings(ptarl={"enabled": False})
    return page_writer(assess_drivers(pd.concat(frames), roads=roads, settings=settings), roads)


def test_driver_page_filters_apply_to_all_views_and_follow_history(open_page, driver_report):
    page = open_page(driver_report)
    events = page.locator("#event-count")
    episodes = page.locator("#episode-count")
    expect(events).to_have_text("16")
    page.select_option("#slot", index=1)
    expect(events).to_have_text("2")
    expect(episodes).to_have_text("2")
    page.select_option("#slot", "")
    page.select_option("#driver", "Bo")
    expect(page.locator("#record-title")).to_have_text("Driving record: Bo")
    page.select_option("#driver", MARKUP)
    expect(events).to_have_text("14")
    page.go_back()
    expect(page.locator("#driver")).to_have_value("Bo")
    expect(events).to_have_text("2")
    page.select_option("#event-type", "speeding")
    expect(events).to_have_text("0")
    expect(page.locator(".legend")).not_to_contain_text("Harsh")


def test_driver_record_prints_all_events_and_charts_without_other_drivers(open_page, driver_report):
    page = open_page(driver_report, phone=True)
    get_rows(page, "drivers").filter(has_text="img").locator("button").tap()
    expect(page.locator("#event-count")).to_have_text("14")
    get_rows(page, "events").nth(3).locator("button").tap()
    expect(page.locator(".details")).to_contain_text(re.compile("Harsh braking.*High</b> Street"))
    expect(page.locator("#interval")).to_have_value("3")
    assert is_within_viewport(page)
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    for selector in ("#events tbody tr", "#episodes tbody tr", "#printed-charts svg"):
        expect(page.locator(selector)).to_have_count(14)
    expect(page.locator(".fleet:visible")).to_have_count(0)


def test_summary_page_filters_road_speeds_by_hour(open_page, page_writer, high_street):
    fast = high_street.make_trace(sample_line((0, 0), (3000, 0), step_m=14), trace_id="fast")
    slow = high_street.make_trace(sample_line((0, 0), (3000, 0), step_m=5), trace_id="slow")
    slow["time"] += pd.Timedelta(hours=3)
    roads = high_street.build_map()
    summary = summarise(annotate(pd.concat([fast, slow]), roads), roads)
    page = open_page(page_writer(summary, roads), phone=True)
    for row, band in enumerate(("40 to 60 km/h", "15 to 25 km/h")):
        get_rows(page, "hours").nth(row).click()
        expect(page.locator(".legend")).to_have_text(band)
    page.locator(".map").tap()
    expect(page.locator(".details")).to_contain_text(re.compile(r"Eastbound.*50 \(1\).*18 \(1\)"))
    assert is_within_viewport(page)


def test_zone_page_lists_supporting_pois(cli, open_page, high_street, tmp_path):
    options = ["--map", high_street.write_extract(), "--out"]
    assert cli("zones", *options, tmp_path / "a.html").code == 0
    assert cli("zones", *options, tmp_path / "b.parquet", "--report").code == 0
    expected = show(RoadZones(high_street.build_map())).html
    assert {(tmp_path / name).read_text("utf-8") for name in ("a.html", "b.html")} == {expected}
    page = open_page(tmp_path / "a.html", phone=True)
    page.select_option("#zone", label="Motor service area")
    expect(get_rows(page, "streets")).to_have_count(1)
    get_rows(page, "streets").locator("button").tap()
    expect(page.locator(".details")).to_contain_text("</title><script>alert(1)</script> (fuel)")
    assert is_within_viewport(page)


def test_road_type_page_filters_by_selected_type(cli, open_page, map_builder, tmp_path):
    for y, tags in ((0, {"shop": "clothes"}), (900, {"amenity": "bar"})):
        for x in range(0, 1000, 50):
            map_builder.add_road((x, y), (x + 50, y))
            map_builder.add_node((x + 25, y + 10), name=f"{x}", **tags)
    assert cli("kinds", "--map", map_builder.write_extract(), "--out", tmp_path).code == 0
    page = open_page(tmp_path / "report.html", phone=True)
    expect(page.locator(".legend li")).to_have_count(2)
    get_rows(page, "road-types").filter(has_text="bar").click()
    expect(page.locator(".legend")).to_have_text(re.compile(r"^\d: bar$"))
    assert is_within_viewport(page)
