"""Property test: each generated record is a row of the result or a reported exclusion."""

import datetime as dt
import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

from drivescape import DrivescapeError, read_traces
from drivescape.batch import reading
from drivescape.batch.execution import ExecutionOptions
from drivescape.batch.stored_traces import open_stored_traces
from drivescape.tabular.accounting import ExclusionReason
from drivescape.traces import read
from drivescape.traces.options import ReadingOptions
from drivescape.traces.sources import TraceFile
from trace_files import (
    FILES,
    FIT_RECORD_MESSAGE,
    encode_fit,
    encode_workbook,
    format_feature_collection,
    format_nmea_sentence,
    make_feature,
)

START_TIME = dt.datetime(2024, 3, 14, 12, tzinfo=dt.UTC)
LAT = 60.5


class RecordGenerator:
    """A source of random records, with the fixes and exclusions that a reader must report."""

    def __init__(self, seed, record_count=30):
        self.rng = random.Random(seed)
        self.record_count = record_count
        self.expected_lons = []
        self.expected_exclusions = Counter()

    def draw_records(self, *reasons):
        """Yield (reason, time, lon), where the reason is one of `reasons`, or None for a fix."""
        for index in range(self.record_count):
            is_fix = index < 5 or self.rng.random() < 0.7
            reason = None if is_fix else self.rng.choice(reasons)
            lon = 24 + index / 1000
            if reason is None:
                self.expected_lons.append(lon)
            elif reason not in (
                ExclusionReason.BLANK,
                ExclusionReason.HEADER,
                ExclusionReason.OTHER_MESSAGE,
            ):
                self.expected_exclusions[reason] += 1
            yield reason, (START_TIME + dt.timedelta(seconds=index)).isoformat(), lon


def write_csv(generator, path):
    rng = generator.rng
    header = "time,lat,lon,note"
    title_count = rng.randrange(3)
    has_footer = rng.randrange(2)
    lines = ["Fleet export", ""] * title_count + [header]
    for reason, time, lon in generator.draw_records(
        ExclusionReason.COMMENT, ExclusionReason.BLANK, ExclusionReason.HEADER
    ):
        note = rng.choice(["", "plain", '"two\n\nlines"', '"a\rb"'])
        excluded_lines = {
            ExclusionReason.COMMENT: "# restart",
            ExclusionReason.BLANK: rng.choice(["", ",,,", " "]),
        }
        lines.append(excluded_lines.get(reason, header) if reason else f"{time},{LAT},{lon},{note}")
    lines += ["Total,,,9"] * has_footer
    generator.expected_exclusions += Counter(
        {ExclusionReason.PREAMBLE: title_count, ExclusionReason.FOOTER: has_footer}
    )
    path.write_text(rng.choice(["\n", "\r\n"]).join(lines), newline="")


def write_workbook(generator, path):
    sheets = {"van 1": [["time", "lat", "lon"]], "van 2": [["Longitude", "Latitude", "Timestamp"]]}
    sheets |= {"continued": [], "notes": [], "old": []}
    for reason, time, lon in generator.draw_records(
        ExclusionReason.HIDDEN_SHEET, ExclusionReason.HEADERLESS_SHEET
    ):
        if reason:
            sheets["old" if reason is ExclusionReason.HIDDEN_SHEET else "notes"] += [
                ["Checked", time],
                [],
            ]
        elif len(sheets["van 1"]) < 3:
            sheets["van 1"].append([time, LAT, lon])
        else:
            sheets["van 2" if len(sheets["van 2"]) < 3 else "continued"].append([lon, LAT, time])
    path.write_bytes(encode_workbook(sheets, hidden=["old"]))


def write_gpx(generator, path):
    tags = {
        None: "trkpt",
        ExclusionReason.REDUNDANT_POINT: "wpt",
        ExclusionReason.REDUNDANT_LINE: "rtept",
    }
    elements = dict.fromkeys(tags.values(), "")
    for reason, time, lon in generator.draw_records(*filter(None, tags)):
        tag = tags[reason]
        elements[tag] += f'<{tag} lat="{LAT}" lon="{lon}"><time>{time}</time></{tag}>'
    layout = "<gpx>{wpt}<rte>{rtept}</rte><trk><trkseg>{trkpt}</trkseg></trk></gpx>"
    path.write_text(layout.format(**elements))


def write_tcx(generator, path):
    points = "".join(
        "<CoursePoint/>"
        if reason
        else f"<Trackpoint><Time>{time}</Time><LatitudeDegrees>{LAT}</LatitudeDegrees>"
        f"<LongitudeDegrees>{lon}</LongitudeDegrees></Trackpoint>"
        for reason, time, lon in generator.draw_records(ExclusionReason.REDUNDANT_POINT)
    )
    path.write_text(f"<TrainingCenterDatabase><Course>{points}</Course></TrainingCenterDatabase>")


def write_kml(generator, path):
    point = "<Point><coordinates>{lon},60.5</coordinates></Point>"
    contents = {
        ExclusionReason.UNTIMED_POINT: point,
        ExclusionReason.NO_GEOMETRY: "<name>{lon}</name>",
        ExclusionReason.POLYGON: "<Polygon><LinearRing/></Polygon>",
        ExclusionReason.EMPTY_POSITION: "<Track><when>{time}</when><coord/></Track>",
        ExclusionReason.REDUNDANT_LINE: (
            "<LineString><coordinates>{lon},60.5</coordinates></LineString>"
        ),
    }
    timed_point = "<TimeStamp><when>{time}</when></TimeStamp>" + point
    placemarks = "".join(
        "<NetworkLink><Link><href>more.kml</href></Link></NetworkLink>"
        if reason is ExclusionReason.EXTERNAL_LINK
        else f"<Placemark>{contents.get(reason, timed_point)}</Placemark>".format(
            time=time, lon=lon
        )
        for reason, time, lon in generator.draw_records(*contents, ExclusionReason.EXTERNAL_LINK)
    )
    path.write_text(f"<kml><Document>{placemarks}</Document></kml>")


def write_geojson(generator, path):
    features = [
        {
            None: make_feature("LineString", [[lon, LAT]], coordTimes=[time]),
            ExclusionReason.REDUNDANT_POINT: make_feature("Point", [lon, LAT]),
            ExclusionReason.NO_GEOMETRY: generator.rng.choice(
                [make_feature("LineString", []), {"type": "Feature", "geometry": None}]
            ),
        }[reason]
        for reason, time, lon in generator.draw_records(
            ExclusionReason.REDUNDANT_POINT, ExclusionReason.NO_GEOMETRY
        )
    ]
    path.write_text(format_feature_collection(*features))


def write_json_records(generator, path):
    fixes = []
    for reason, time, lon in generator.draw_records(
        ExclusionReason.NESTED_RECORD, ExclusionReason.NON_OBJECT
    ):
        fix = {"time": time, "lat": LAT, "lon": lon}
        if reason is ExclusionReason.NESTED_RECORD:
            fixes[0].setdefault("nearby", []).append(fix)
        else:
            fixes.append(None if reason else fix)
    vehicles = [{"vehicle": "a", "points": fixes}, {"vehicle": "b", "points": []}]
    path.write_text(json.dumps({"fleet": vehicles}))


def write_timeline(generator, path):
    signals = []
    segments = []
    reasons = (
        ExclusionReason.TIMELINE_PATH_POINT,
        ExclusionReason.TIMELINE_SUMMARY,
        ExclusionReason.OTHER_MESSAGE,
    )
    for reason, time, lon in generator.draw_records(*reasons):
        point = f"{LAT}°, {lon}°"
        if reason is ExclusionReason.TIMELINE_PATH_POINT:
            segments.append({"timelinePath": [{"point": point, "time": time}]})
        elif reason is ExclusionReason.TIMELINE_SUMMARY:
            segments.append({"visit": {}})
        else:
            position = {"position": {"LatLng": point, "timestamp": time}}
            signals.append({"wifiScan": {}} if reason else position)
    path.write_text(json.dumps({"rawSignals": signals, "semanticSegments": segments}))


def write_nmea(generator, path):
    lines = []
    excluded_lines = {
        ExclusionReason.NO_FIX_SENTENCE: format_nmea_sentence("GPRMC,,V,,,,,,,,,,N"),
        ExclusionReason.BAD_CHECKSUM: "$GPGGA,120000,6030.0,N,02457.0,E,1,08,0.9,5,M,0,M,,*00",
        ExclusionReason.MALFORMED_SENTENCE: generator.rng.choice(
            ["$GP", format_nmea_sentence("GPGLL,60,N,24,E,noon,A")]
        ),
        ExclusionReason.NON_SENTENCE: "receiver started",
        ExclusionReason.OTHER_MESSAGE: format_nmea_sentence("GPGSV,1,1,00"),
    }
    for reason, time, lon in generator.draw_records(*excluded_lines):
        hhmmss = time[11:19].replace(":", "")
        position = f"6030.0,N,024{(lon - 24) * 60:07.4f},E"
        texts = [
            f"GPRMC,{hhmmss},A,{position},1,0,140324,,,A",
            f"GPGGA,{hhmmss},{position},1,08,0.9,5,M,0,M,,",
            f"GPGLL,{position},{hhmmss},A",
        ]
        sentences = generator.rng.sample(texts, generator.rng.randint(1, 3))
        lines += [excluded_lines[reason]] if reason else map(format_nmea_sentence, sentences)
    path.write_text("\r\n".join(lines))


def write_fit(generator, path):
    records = [
        (
            int(dt.datetime.fromisoformat(time).timestamp()),
            (lon, LAT),
            160 if reason else FIT_RECORD_MESSAGE,
        )
        for reason, time, lon in generator.draw_records(ExclusionReason.NON_RECORD_MESSAGE)
    ]
    path.write_bytes(encode_fit(records))


def make_line_table(generator):
    lines = []
    for reason, _, lon in generator.draw_records(ExclusionReason.NO_GEOMETRY):
        empty = generator.rng.choice([None, shapely.LineString()])
        lines.append(empty if reason else shapely.LineString([(lon, LAT), (lon + 1, LAT)]))
    generator.expected_lons += [lon + 1 for lon in generator.expected_lons]
    return pa.table({"geometry": pa.array(shapely.to_wkb(lines), pa.binary())})


def write_parquet(generator, path):
    pq.write_table(make_line_table(generator), path, row_group_size=7)


def write_geopackage(generator, path):
    options = {"geometry_name": "geometry", "geometry_type": "LineString", "crs": "EPSG:4326"}
    pyogrio.write_arrow(make_line_table(generator), path, layer="drives", **options)
    row_count = generator.rng.randint(1, 5)
    pyogrio.write_arrow(pa.table({"lat": [LAT] * row_count}), path, layer="log")
    generator.expected_exclusions[ExclusionReason.ATTRIBUTE_LAYER] = row_count


WRITERS = {
    "text.csv": write_csv,
    "book.xlsx": write_workbook,
    "track.gpx": write_gpx,
    "course.tcx": write_tcx,
    "points.kml": write_kml,
    "lines.geojson": write_geojson,
    "records.json": write_json_records,
    "timeline.json": write_timeline,
    "log.nmea": write_nmea,
    "camera.fit": write_fit,
    "table.parquet": write_parquet,
    "layers.gpkg": write_geopackage,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_record_is_read_or_reported_as_excluded(tmp_path, name):
    for seed in range(8):
        generator = RecordGenerator(seed)
        path = tmp_path / f"{seed}-{name}"
        WRITERS[name](generator, path)
        result = read.read_trace_file(TraceFile(path, path, "drive"), ReadingOptions())
        lons = sorted(result.table["lon"].to_pylist())
        assert lons == pytest.approx(sorted(generator.expected_lons), abs=1e-6), f"seed {seed}"
        reported = Counter()
        for (reason, _), record_count in result.exclusions.items():
            reported[reason] += record_count
        assert reported == generator.expected_exclusions, f"seed {seed}"


def test_exclusion_totals_are_equal_for_serial_chunked_and_cached_reads(
    tmp_path, caplog, monkeypatch
):
    (directory := tmp_path / "logs").mkdir()
    expected = Counter()
    for name, write in WRITERS.items():
        for seed in range(2):
            generator = RecordGenerator(seed, 900 if name == "text.csv" else 30)
            write(generator, directory / f"{seed}-{name}")
            expected += generator.expected_exclusions
    (directory / "no-fix.nmea").write_text(format_nmea_sentence("GPRMC,,V,,,,,,,,,,N"))
    expected[ExclusionReason.NO_FIX_SENTENCE] += 1

    read_traces(directory)
    messages = [message for message in caplog.messages if message.startswith("Excluded")]
    totals = [int(message.split()[1]) for message in messages]
    assert totals == [expected[reason] for reason in ExclusionReason if expected[reason]]

    def get_batch_messages():
        caplog.clear()
        execution = ExecutionOptions(1, None, 100, cache=tmp_path / "cache")
        with open_stored_traces([directory], ReadingOptions(), tmp_path / "out", execution):
            return [message for message in caplog.messages if message.startswith("Excluded")]

    assert get_batch_messages() == messages
    assert len(list((tmp_path / "cache").rglob("*.sorted-3-*"))) >= 2, (
        "the CSV files were not split"
    )
    monkeypatch.setattr(reading, "read_trace_file", None)  # every copy must come from the cache
    assert get_batch_messages() == messages


@pytest.mark.parametrize("name", FILES)
def test_read_traces_raises_when_reader_drops_row_without_reason(tmp_path, monkeypatch, name):
    normalise_recording = read.normalise_recording

    def drop_first_row(recording, *arguments):
        return normalise_recording(recording, *arguments)[1:]

    monkeypatch.setattr(read, "normalise_recording", drop_first_row)
    (path := tmp_path / name).write_bytes(FILES[name])
    with pytest.raises(DrivescapeError, match="Cannot account for every record"):
        read_traces(path)


# The omitted files have a visit, a path near measured positions, or no-fix sentences.
@pytest.mark.parametrize("name", sorted({*FILES} - {"Timeline.json", "signals.json", "gns.nmea"}))
def test_read_traces_logs_nothing_when_file_has_no_exclusions(tmp_path, caplog, name):
    (path := tmp_path / name).write_bytes(FILES[name])
    assert len(read_traces(path)) == 2
    assert not caplog.messages
