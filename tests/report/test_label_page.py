"""The labelling page in Chromium: the saved file has exactly the labels that were accepted."""

import hashlib
import json

import pandas as pd
import pytest
from playwright.sync_api import expect

from drivescape import ZoneModel
from drivescape.zones.labels import read_labels


@pytest.fixture
def page_path(cli, map_builder, tmp_path):
    """Four sections for two new labels, on parallel roads with a shop every 10 m."""
    for y in range(0, 2400, 400):
        map_builder.add_road((0, y), (200, y), name=f"Street {y}")
        for x in range(5, 200, 10):
            map_builder.add_node((x, y + 10), shop="bakery", name=f"Shop {x}")
    options = ["--label", "quiet", "--label", "school", "--count", 4]
    outcome = cli(
        "label", "--map", map_builder.write_extract(), *options, "--out", tmp_path / "labels.html"
    )
    assert outcome.code == 0, outcome.err
    return tmp_path / "labels.html"


@pytest.fixture
def page(open_page, page_path):
    return open_page(page_path)


def get_rows(page):
    return page.locator("#sections tbody tr")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def assert_progress(page, accepted_count, section_count=4):
    expect(page.locator("#progress")).to_have_text(f"{accepted_count} of {section_count} labelled")


def download_values(page, key="s"):
    """Save the file, and return the values of `quiet` and `school` in each row."""
    with page.expect_download() as download:
        page.keyboard.press(key)
    return pd.read_csv(download.value.path())[["quiet", "school"]].to_numpy().tolist()


def open_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    tab.wait_for_selector("body.ready")
    return tab


def add_section(page):
    """Click along the map's diagonal until a click hits a road that no section covers."""
    for offset_px in range(80, 580, 25):
        press_keys(page, "Escape", "a")
        page.locator(".map").click(position={"x": offset_px, "y": offset_px})
        if "added by you" in page.inner_text("#current"):
            return
    pytest.fail("no click added a section")


def read_records(page):
    return json.loads(page.evaluate("localStorage.getItem(localStorage.key(0))"))


@pytest.fixture
def released_key(map_builder):
    """The storage key that the first release uses for the map and the labels of `page_path`."""
    roads = map_builder.build_map()
    identity = f"[({roads.projection.lon!r}, {roads.projection.lat!r}), 6, ['quiet', 'school']]"
    return f"drivescape-labels-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def write_records(page, key, records):
    """Replace the stored records. The page that writes them gets no `storage` event."""
    arguments = [key, json.dumps(records)]
    page.evaluate("([key, text]) => localStorage.setItem(key, text)", arguments)


@pytest.mark.parametrize("selector", ["#next", "#save", "tbody tr:last-child button", "summary"])
def test_enter_accepts_after_a_click_on_another_control(page, selector):
    press_keys(page, "Enter")
    page.click(selector)
    press_keys(page, "Enter")
    assert_progress(page, 2)


def test_enter_activates_a_button_that_was_focused_by_keyboard(page):
    page.focus("#withdraw")
    press_keys(page, "Tab", "Enter")
    expect(get_rows(page).last).to_have_attribute("aria-current", "true")
    assert_progress(page, 0)
    press_keys(page, "1", "Enter")
    assert download_values(page) == [[1, 0]]


def test_enter_on_the_map_accepts_nothing(page):
    page.focus(".map")
    press_keys(page, "Enter", "Enter")
    expect(page.locator("#message")).to_contain_text("press Escape")
    assert_progress(page, 0)
    press_keys(page, "Escape", "Enter")
    assert_progress(page, 1)


def test_double_click_and_key_repeat_accept_one_section(page):
    page.dblclick("#accept")
    assert_progress(page, 1)
    page.focus("#accept")
    for _ in range(3):
        page.keyboard.down("Enter")
    assert_progress(page, 2)


def test_double_tap_accepts_one_section(open_page, page_path):
    page = open_page(page_path, phone=True)
    page.locator("#accept").evaluate(
        """(button) => [1, 1].map((detail) => new MouseEvent("click", { detail }))
            .forEach((event) => button.dispatchEvent(event))"""
    )
    assert_progress(page, 1)


def test_adding_over_labelled_section_opens_it(page):
    press_keys(page, "1", "Enter", "p", "a")
    bounds = page.locator(".map").bounding_box()
    page.locator(".map").click(position={"x": bounds["width"] * 0.6, "y": bounds["height"] / 2})
    expect(page.locator("#message")).to_contain_text("already covers")
    expect(page.locator("#values-0")).to_be_checked()
    press_keys(page, "Enter")
    assert_progress(page, 1)
    assert download_values(page) == [[1, 0]]


def test_two_tabs_share_and_save_labels(page):
    tab = open_tab(page)
    press_keys(tab, "2")
    expect(page.locator("#values-1")).to_be_checked()
    press_keys(page, "2", "1", "Enter")
    assert_progress(tab, 1)
    expect(tab.locator("#message")).to_contain_text("Another tab")
    press_keys(tab, "Enter", "2", "Enter")
    assert_progress(page, 2)
    assert download_values(tab) == download_values(page) == [[1, 0], [0, 1]]


def test_accept_is_dropped_if_the_record_changed_since_it_was_rendered(page, released_key):
    press_keys(page, "1")
    ((section_id, record),) = read_records(page).items()
    del record["draft"]
    write_records(
        page, released_key, {section_id: record | {"values": [False, True], "isJudged": True}}
    )
    press_keys(page, "Enter")
    expect(page.locator("#message")).to_contain_text("Another tab")
    assert download_values(page) == [[0, 1]]


def test_change_is_saved_only_after_it_is_accepted(page):
    press_keys(page, "1", "Enter", "p", "2")
    expect(page.locator("#pending li")).to_have_count(1)
    assert download_values(page) == [[1, 0]]
    expect(page.locator("#message")).to_contain_text("omits 1 change")
    page.reload()
    page.click("#pending button")
    expect(page.locator("#values-1")).to_be_checked()
    press_keys(page, "Enter")
    expect(page.locator("#pending")).to_be_hidden()
    assert download_values(page) == [[1, 1]]


def test_poi_list_expands_to_all_nearby_pois(page):
    expect(page.locator(".details h3")).to_have_text("20 POIs within 120 m")
    page.get_by_text("6 more").click()
    expect(page.locator(".details li:visible")).to_have_count(20)


def test_shortcuts_ignore_case_and_escape_leaves_add_mode(page):
    press_keys(page, "N")
    expect(get_rows(page).nth(1)).to_have_attribute("aria-current", "true")
    press_keys(page, "A")
    expect(page.locator("#add")).to_have_attribute("aria-pressed", "true")
    press_keys(page, "Escape")
    expect(page.locator("#add")).to_have_attribute("aria-pressed", "false")
    press_keys(page, "2", "Enter")
    assert download_values(page, "S") == [[0, 1]]


def test_records_of_first_release_are_loaded_and_conflicts_are_shown(page, released_key):
    def create_record(section_id, lons, values, *, is_accepted=True):
        return {
            "id": section_id,
            "shape": [[48.1, lon] for lon in lons],
            "street": None,
            "stratum": "added",
            "values": values,
            "unsure": [False, False],
            "isJudged": is_accepted,
        }

    records = [
        create_record("a", (9.0, 9.002), [True, False]),
        create_record("b", (9.0025, 9.0005), [False, False]),
        create_record("c", (9.01, 9.012), [False, True], is_accepted=False),
    ]
    write_records(page, released_key, {record["id"]: record for record in records})
    page.reload()
    assert_progress(page, 2, 7)
    assert download_values(page) == [[1, 0], [0, 0]]
    expect(page.locator("#message")).to_contain_text("1 conflict")
    page.locator("#conflicts button").first.click()
    press_keys(page, "x")
    expect(page.locator("#conflicts")).to_be_hidden()
    get_rows(page).last.click()
    press_keys(page, "Enter")
    assert download_values(page) == [[1, 0], [0, 1]]


def test_labels_can_be_saved_when_storage_is_full(page):
    press_keys(page, "1", "Enter")
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('quota'); }; }")
    press_keys(page, "2", "Enter")
    expect(page.locator("#storage-error")).to_be_visible()
    assert download_values(page) == [[1, 0], [0, 1]]


def test_keyboard_labels_persist_across_reload_and_can_be_fitted(
    cli, open_page, helsinki, tmp_path
):
    helsinki.save(tmp_path / "map")
    map_option = ("--map", tmp_path / "map")
    page_file = tmp_path / "labels.html"
    labels = ("--label", "shopping_zone", "--label", "quiet")
    assert cli("label", *map_option, *labels, "--count", 8, "--out", page_file).code == 0
    page = open_page(page_file)
    expect(get_rows(page).filter(has_text="random")).to_have_count(2)
    press_keys(page, "2", "Enter", "Enter", "2", "Shift+Digit1", "Enter", "Enter", "p", "x")
    page.reload()
    expect(page.locator("#progress")).to_have_text("3 of 8 labelled")
    add_section(page)
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator("#progress")).to_have_text("4 of 9 labelled")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(file := tmp_path / download.value.suggested_filename)

    table = pd.read_csv(file, keep_default_na=False)
    assert read_labels(file).values.keys() == {"shopping_zone", "quiet"}
    assert table["quiet"].tolist() == [1, 0, 1, 0]
    assert table["unsure"].tolist() == ["", "", "shopping_zone", ""]
    assert "4 of 4" in cli("samples", file, *map_option, "--out", tmp_path / "samples").out
    assert cli("fit", file, *map_option, "--out", tmp_path / "model").code == 0
    assert "quiet" in ZoneModel.load(tmp_path / "model").labels
    assert open_page(page_file, phone=True).evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("name", ["=1+1", "street", "Sample_ID", "status"])
def test_label_rejects_reserved_or_unsafe_name(cli, name, tmp_path):
    outcome = cli("label", "--map", tmp_path, "--label", name, "--out", tmp_path / "a.html")
    assert outcome.code == 2
    assert name in outcome.err
